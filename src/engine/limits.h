#pragma once

#include <algorithm>

#include "src/arch/memory.h"
#include "src/core/batch_budget.h"

namespace patchsweep::engine {

// A reply keeps those that the convolution reads.
inline constexpr int64_t records_per_reply = arch::convolution_taps;

// A batch budget, divided among the things that take memory. Every rank of a group gets the same limits.
struct Limits {
  int64_t rows = 1;         // of a decode step
  int64_t wave_tokens = 1;  // that are admitted together
  int64_t pass_tokens = 1;  // of one forward pass
  int64_t logit_rows = 1;
  int64_t vectors = 1;
  int64_t slots = 1;  // of the KV pool

  // These are for recurrent layers. A unit with no replies has the room of their states for records too.
  int64_t snapshots = 0;
  int64_t records = no_limit;
  int64_t records_without_replies = no_limit;

  static constexpr int64_t no_limit = int64_t{1} << 40;

  bool counts_records() const { return records != no_limit; }
};

Limits limits_of(const BatchBudget& budget, const arch::Footprint& footprint);

// What a unit takes of its device beside the weights, in bytes.
struct MemoryNeed {
  int64_t pool = 0;  // which a rank keeps for later units
  int64_t other = 0;
};

// What a rank needs to do first the one and then the other.
inline MemoryNeed larger_of(const MemoryNeed& first, const MemoryNeed& second) {
  return {std::max(first.pool, second.pool), std::max(first.other, second.other)};
}

}  // namespace patchsweep::engine
