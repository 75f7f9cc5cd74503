#pragma once

#include "src/model/backends/cuda/attention_kernels.h"
#include "src/model/batch.h"

namespace patchsweep::model::cuda {

// How a ragged batch becomes two calls of flash attention, however many prompts it holds.
//
// That operator takes a list of tiles. A tile is some consecutive queries and one span of keys. A row sees
// several KV segments, so its queries are copied into one tile for each, and the results are merged
// afterwards:
//
//   keys      | system prompt |     note      | question a | question b |
//   row a            x               x              c
//   row b            x               x                           c
//
// Rows that see the same keys share a tile of the `whole` call (x), so those keys are read once for all of
// them. In a prefill, the segment that a row is writing goes to the `causal` call (c).
struct FlashPlan {
  // One thread block of flash attention takes so many queries, so the launch has no idle blocks.
  static constexpr int32_t tile_queries = 128;
  // The most tiles that one launch can have.
  static constexpr int64_t most_tiles = 65535;

  struct Call {
    int64_t first_place = 0;
    int64_t places = 0;
    InputList<int32_t> query_starts;  // from `first_place`; this and the next have one more entry than tiles
    InputList<int32_t> key_starts;
    InputList<int32_t> key_counts;
  };

  // How many heads share a key head, on this rank and in the whole model. Tiles are cut by the second, so
  // that all ranks have the same shapes and capture the same steps, as NCCL demands.
  struct Groups {
    int32_t own;
    int32_t whole;
  };

  // The lists are added to the batch's inputs.
  FlashPlan(Batch& batch, int64_t sequences, const VisibleKeys& visible, Groups groups);

  bool fits() const { return whole.key_counts.size <= most_tiles && causal.key_counts.size <= most_tiles; }

  InputList<QueryPlace> places;  // one for each of the visible ranges
  Call whole;
  Call causal;
};

// A decode step's lists are padded, so that few shapes occur. This is the padded size.
int64_t padded_size(const Batch& batch, int64_t size);

}  // namespace patchsweep::model::cuda
