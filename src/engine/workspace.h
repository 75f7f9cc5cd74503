#pragma once

#include "src/engine/source_means.h"

namespace patchsweep::engine {

// What a rank keeps from unit to unit.
struct Workspace {
  Workspace(const arch::Architecture& architecture, const arch::WeightStore& store,
            const model::ModelOptions& options, Collective& group)
      : model(architecture, store, options, group) {}

  model::Model model;
  KvPool keys{model};
  VectorPool vectors{model};
  SourceMeans means;
  std::function<void(double share)> report_progress = [](double) {};
};

}  // namespace patchsweep::engine
