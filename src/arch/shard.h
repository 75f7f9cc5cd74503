#pragma once

#include <cstdint>

#include "src/arch/architecture.h"

namespace patchsweep::arch {

struct Range {
  int64_t begin = 0;
  int64_t size = 0;

  int64_t end() const { return begin + size; }
  Range times(int64_t factor) const { return {begin * factor, size * factor}; }
  Range shifted(int64_t offset) const { return {begin + offset, size}; }
  bool operator==(const Range&) const = default;
};

// One rank's heads of one layer.
struct HeadShard {
  Range heads;
  Range kv_heads;
  int dim = 0;
  int64_t whole_group = 1;  // the heads that share a key head, on all ranks together
  bool makes_keys = true;   // false if the layer reads another's
  // With more ranks than key heads, several hold the same one. Only one of them counts it in a sum over the
  // group.
  bool counts_kv_heads = true;

  int64_t group() const { return heads.size / kv_heads.size; }
  int64_t width() const { return heads.size * dim; }
  int64_t made_kv_heads() const { return makes_keys ? kv_heads.size : 0; }
  int64_t qkv_width() const { return (heads.size + 2 * made_kv_heads()) * dim; }
};

// One rank's part of a recurrent layer. A token's record holds its queries, keys and values as they enter the
// convolution, and then two rates for each head: that of its strength, and that of its decay.
struct RecurrentShape {
  int64_t heads;
  int64_t key_heads;
  int64_t key_dim;
  int64_t dim;

  RecurrentShape(const Architecture& model, const HeadShard& own)
      : heads(own.heads.size), key_heads(own.kv_heads.size), key_dim(model.recurrent_key_dim), dim(own.dim) {}

  int64_t key_width() const { return key_heads * key_dim; }
  int64_t value_width() const { return heads * dim; }
  int64_t channels() const { return 2 * key_width() + value_width(); }
  int64_t record_width() const { return channels() + 2 * heads; }

  // A backend lays a state out as it likes, and may pad its columns to a multiple of up to 32.
  int64_t state_size() const { return heads * key_dim * ((dim + 31) / 32 * 32); }
};

// The part of every layer that one rank of a tensor-parallel group holds. Parts may differ in size.
struct Shard {
  std::vector<HeadShard> heads;  // these three are by layer
  std::vector<Range> mlps;       // every expert of a layer is cut alike
  std::vector<Range> shared_mlps;
  Range vocabulary;
};

int largest_group(const Architecture& model);

// Throws if the model cannot be split over `ranks`.
Shard shard_of(const Architecture& model, int rank, int ranks);

}  // namespace patchsweep::arch
