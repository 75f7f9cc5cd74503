#pragma once

#include "src/engine/source_means.h"

namespace patchsweep::engine {

// What a rank keeps from unit to unit.
struct Workspace {
  explicit Workspace(std::unique_ptr<model::Model> given) : owned_model(std::move(given)) {}

  std::unique_ptr<model::Model> owned_model;
  model::Model& model = *owned_model;
  KvPool keys{model};
  VectorPool vectors{model};
  SourceMeans means;
  std::function<void(double share)> report_progress = [](double) {};
};

}  // namespace patchsweep::engine
