#pragma once

#include "src/arch/shard.h"

namespace patchsweep {

// What one rank's part of a model takes, in bytes.
struct Footprint {
  int64_t weights;
  int64_t keys_per_token;   // keys and values, over all layers
  int64_t trace_per_token;  // the clean run that patched rows start from
  int64_t work_per_token;   // the tensors alive while one layer runs
  int64_t logits_per_row;   // with their softmax
};

Footprint footprint_of(const Architecture& model, const Shard& shard, Dtype dtype);

// Each figure at its largest over the ranks of a group.
Footprint largest_footprint(const Architecture& model, int ranks, Dtype dtype);

}  // namespace patchsweep
