#pragma once

#include "src/arch/architecture.h"
#include "src/model/backends/cuda/attention_kernels.h"
#include "src/model/batch.h"

namespace patchsweep::model::cuda {

// Whose kernel of flash attention is used, and how many queries one of its thread blocks takes.
struct FlashKernel {
  enum class Library { flashinfer, libtorch };

  Library library;
  int32_t tile_queries;
};

// The choice follows from the model and the phase alone, since each kernel rounds in its own way. It is unset
// if no library has a kernel for the model.
std::optional<FlashKernel> choose_flash_kernel(const arch::Architecture& model, const arch::HeadShard& heads,
                                               Phase phase);

// How a ragged batch becomes two calls of flash attention, however many prompts it holds.
//
// Flash attention takes a list of tiles. A tile is some consecutive queries and one span of keys. A row sees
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
  struct Call {
    int64_t first_place = 0;
    int64_t places = 0;
    InputList<int32_t> query_starts;  // from `first_place`; this and the next have one more entry than tiles
    InputList<int32_t> key_starts;
    InputList<int32_t> key_counts;
    InputList<int32_t> counting;  // these two are only for FlashInfer; see TileAttention
    InputList<int32_t> zeros;
  };

  // How many heads share a key head, on this rank and in the whole model. Tiles are cut by the second, so
  // that all ranks have the same shapes and capture the same steps, as NCCL demands.
  struct Groups {
    int32_t own;
    int32_t whole;
  };

  // The lists are added to the batch's inputs.
  FlashPlan(Batch& batch, int64_t sequences, const VisibleKeys& visible, Groups groups, FlashKernel chosen);

  FlashKernel kernel;
  InputList<QueryPlace> places;  // one for each of the visible ranges
  Call whole;
  Call causal;
};

// A decode step's lists are padded, so that few shapes occur. This is the padded size.
int64_t padded_size(const Batch& batch, int64_t size);

}  // namespace patchsweep::model::cuda
