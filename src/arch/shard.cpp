#include "src/arch/shard.h"

#include <algorithm>

namespace patchsweep::arch {
namespace {

// The first parts are the larger ones.
Range part_of(int64_t total, int64_t part, int64_t parts) {
  return {part * (total / parts) + std::min(part, total % parts),
          total / parts + (part < total % parts ? 1 : 0)};
}

}  // namespace

int largest_group(const Architecture& model) {
  return std::min({model.heads, model.mlp_width, model.vocabulary});
}

Shard shard_of(const Architecture& model, int rank, int ranks) {
  if (ranks > largest_group(model)) {
    throw InputError(
        "--tp {} cannot work, since each rank needs one of the model's {} heads; use --tp 1 to {}", ranks,
        model.heads, largest_group(model));
  }
  Shard shard{.mlp = part_of(model.mlp_width, rank, ranks),
              .vocabulary = part_of(model.vocabulary, rank, ranks)};
  const int heads_per_key = model.heads / model.kv_heads;
  if (ranks <= model.kv_heads) {
    shard.kv_heads = part_of(model.kv_heads, rank, ranks);
    shard.heads = shard.kv_heads.times(heads_per_key);
    return shard;
  }
  int key = 0;
  while (part_of(ranks, key, model.kv_heads).end() <= rank) ++key;
  const Range sharers = part_of(ranks, key, model.kv_heads);
  shard.kv_heads = {key, 1};
  shard.heads = part_of(heads_per_key, rank - sharers.begin, sharers.size).shifted(key * heads_per_key);
  shard.counts_kv_heads = rank == sharers.begin;
  return shard;
}

}  // namespace patchsweep::arch
