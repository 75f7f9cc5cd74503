#pragma once

#include "src/engine/engine.h"

namespace patchsweep {

struct Agreement {
  std::string subject;
  double error;
  double tolerance;

  bool passes() const { return error <= tolerance; }
  std::string describe() const;
};

// Runs small random models on this device with a GPU's kernels, split over the group, and whole with the
// CPU's own in float32. Between them the models reach every kernel of every family. All ranks of the group
// call this together.
std::vector<Agreement> check_against_cpu(std::optional<int> gpu, Collective& group);

}  // namespace patchsweep
