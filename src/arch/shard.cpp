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
Range part_of_mlp(const Architecture& model, int width, bool is_of_experts, int rank, int ranks) {
  constexpr int pack = 8;
  int step = model.format_of ? widest_group : is_of_experts ? pack : 1;
  while (step > 1 && (width % step != 0 || width / step < ranks)) step = step > pack ? step / 2 : 1;
  return part_of(width / step, rank, ranks).times(step);
}

HeadShard part_of_heads(const Heads& heads, int rank, int ranks) {
  HeadShard own{.dim = heads.dim, .whole_group = heads.count / heads.kv_count};
  if (ranks <= heads.kv_count) {
    own.kv_heads = part_of(heads.kv_count, rank, ranks);
    own.heads = own.kv_heads.times(own.whole_group);
    return own;
  }
  int key = 0;
  while (part_of(ranks, key, heads.kv_count).end() <= rank) ++key;
  const Range sharers = part_of(ranks, key, heads.kv_count);
  own.kv_heads = {key, 1};
  own.heads = part_of(own.whole_group, rank - sharers.begin, sharers.size).shifted(key * own.whole_group);
  own.counts_kv_heads = rank == sharers.begin;
  return own;
}

int fewest_heads(const Architecture& model) {
  int fewest = model.heads;
  for (int layer = 0; layer < model.layers; ++layer) fewest = std::min(fewest, model.heads_of(layer).count);
  return fewest;
}

}  // namespace

int largest_group(const Architecture& model) {
  int largest = std::min(fewest_heads(model), model.vocabulary);
  for (const LayerSpec& layer : model.layer_specs)
    largest = std::min({largest, layer.mlp_width, layer.shared_width > 0 ? layer.shared_width : largest});
  return largest;
}

Shard shard_of(const Architecture& model, int rank, int ranks) {
  if (ranks > largest_group(model)) {
    throw InputError(
        "--tp {} cannot work, since each rank needs one of the model's {} heads{}; use --tp 1 to {}", ranks,
        fewest_heads(model), ranks > fewest_heads(model) ? "" : " and a part of each MLP",
        largest_group(model));
  }
  Shard shard{.vocabulary = part_of(model.vocabulary, rank, ranks)};
  for (int layer = 0; layer < model.layers; ++layer) {
    const LayerSpec& spec = model.layer_specs[layer];
    shard.heads.push_back(part_of_heads(model.heads_of(layer), rank, ranks));
    shard.heads.back().makes_keys = !spec.keys_from;
    shard.mlps.push_back(part_of_mlp(model, spec.mlp_width, spec.experts.has_value(), rank, ranks));
    shard.shared_mlps.push_back(part_of_mlp(model, spec.shared_width, false, rank, ranks));
  }
  return shard;
}

}  // namespace patchsweep::arch
