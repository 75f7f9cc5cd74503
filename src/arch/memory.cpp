#include "src/arch/memory.h"

#include <algorithm>

#include "src/arch/weight_layout.h"

namespace patchsweep {

Footprint footprint_of(const Architecture& model, const Shard& shard, Dtype dtype) {
  const int64_t element = bytes_of(dtype);
  int64_t parameters = 0;
  for (const StoredBlock& block : all_blocks(weight_layout(model, shard)))
    parameters += block.rows.size * block.columns.size;
  const int64_t mlp_work = (model.gated_mlp ? 3 : 2) * shard.mlp.size;
  const int64_t attention_work = (5 * shard.heads.size + 3 * shard.kv_heads.size) * model.head_dim;
  return {.weights = parameters * element,
          .keys_per_token = 2 * shard.kv_heads.size * model.head_dim * model.layers * element,
          .trace_per_token = 4 * element * model.hidden * model.layers,
          .work_per_token = (4 * model.hidden + std::max(mlp_work, attention_work)) * element,
          .logits_per_row = 2 * bytes_of(Dtype::float32) * model.vocabulary};
}

Footprint largest_footprint(const Architecture& model, int ranks, Dtype dtype) {
  Footprint largest = footprint_of(model, shard_of(model, 0, ranks), dtype);
  for (int rank = 1; rank < ranks; ++rank) {
    const Footprint other = footprint_of(model, shard_of(model, rank, ranks), dtype);
    for (const auto figure : {&Footprint::weights, &Footprint::keys_per_token, &Footprint::work_per_token}) {
      largest.*figure = std::max(largest.*figure, other.*figure);
    }
  }
  return largest;
}

}  // namespace patchsweep
