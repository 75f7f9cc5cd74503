#pragma once

#include "src/arch/shard.h"

namespace patchsweep::arch {

// What one rank's part of a model takes on its device, in bytes.
struct Footprint {
  bool is_gpu = false;
  int64_t weights = 0;
  int64_t keys_per_token = 0;  // keys and values, over all layers
  int64_t work_per_token = 0;  // the tensors alive while one layer runs
  int64_t logits_per_row = 0;  // with their softmax
  int64_t per_vector = 0;      // one activation, which is always float32
  int64_t per_record = 0;  // these two are over all recurrent layers; model/recurrence/ledger.h explains them
  int64_t per_state = 0;
};

struct WeightCounts {
  int64_t all = 0;
  int64_t active = 0;  // without the experts that a token does not use
};

WeightCounts count_weights(const Architecture& model);

// How the top layer's MLP or experts stay packed, if they do. Most of a model's weights are like those.
std::optional<PackedFormat> format_of_mlps(const Architecture& model);

// Each figure at its largest over the ranks of a group, so that all of them form the same batches.
Footprint largest_footprint(const Architecture& model, int ranks, Dtype dtype, bool is_gpu);

// What a backward pass takes beside the weights, for so many tokens in texts of at most this length.
int64_t bytes_for_gradients(const Architecture& model, const Footprint& footprint, int64_t tokens,
                            int64_t longest_text);

}  // namespace patchsweep::arch
