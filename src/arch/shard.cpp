#include "src/arch/shard.h"

#include <algorithm>

namespace patchsweep::arch {
namespace {

// The first parts are the larger ones.
Range part_of(int64_t total, int64_t part, int64_t parts) {
  return {part * (total / parts) + std::min(part, total % parts),
          total / parts + (part < total % parts ? 1 : 0)};
}

// A GPU multiplies by experts fastest if their width is a multiple of eight. A quantised matrix needs the
// fewest scales if it is cut between its groups.
Range part_of_mlp(const Architecture& model, const LayerSpec& layer, int rank, int ranks) {
  constexpr int pack = 8;
  int step = model.format_of ? widest_group : layer.experts ? pack : 1;
  while (step > 1 && (layer.mlp_width % step != 0 || layer.mlp_width / step < ranks))
    step = step > pack ? step / 2 : 1;
  return part_of(layer.mlp_width / step, rank, ranks).times(step);
}

}  // namespace

int largest_group(const Architecture& model) {
  const int narrowest = std::ranges::min(model.layer_specs, {}, &LayerSpec::mlp_width).mlp_width;
  return std::min({model.heads, narrowest, model.vocabulary});
}

Shard shard_of(const Architecture& model, int rank, int ranks) {
  if (ranks > largest_group(model)) {
    throw InputError(
        "--tp {} cannot work, since each rank needs one of the model's {} heads{}; use --tp 1 to {}", ranks,
        model.heads, ranks > model.heads ? "" : " and a part of each MLP", largest_group(model));
  }
  Shard shard{.vocabulary = part_of(model.vocabulary, rank, ranks)};
  for (const LayerSpec& layer : model.layer_specs)
    shard.mlps.push_back(part_of_mlp(model, layer, rank, ranks));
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
