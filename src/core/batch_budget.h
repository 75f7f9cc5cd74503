#pragma once

#include <cstdint>

namespace patchsweep {

// How much one batch may hold. It decides the units and so the last digits, which is why a run keeps its
// first.
struct BatchBudget {
  int64_t samples = 0;  // that are written side by side
  int64_t tokens = 0;   // that are prefilled together
  int64_t bytes = 0;    // of a rank's device, beside the weights
  // A unit holds so many batches' worth of work, so that a row which ends has another to take its place.
  int64_t per_unit = 1;

  bool operator==(const BatchBudget&) const = default;
  void serialize(auto& archive) { archive(samples, tokens, bytes, per_unit); }
};

}  // namespace patchsweep
