#pragma once

#include "src/engine/source_means.h"

namespace patchsweep {

// What a rank keeps from unit to unit.
struct Workspace {
  Workspace(const Architecture& architecture, const WeightStore& store, const ModelOptions& options,
            Collective& group)
      : model(architecture, store, options, group) {}

  Model model;
  KvPool keys{model};
  VectorPool vectors{model};
  SourceMeans means;
};

}  // namespace patchsweep
