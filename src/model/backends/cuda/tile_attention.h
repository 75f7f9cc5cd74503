#pragma once

#include "src/model/backends/cuda/team.h"

// One call of FlashInfer's attention kernel, which uses tensor cores. flash_plan.h explains the tiles.

namespace patchsweep::model::cuda {

// One thread block takes a tile. In a narrow tile its four warps share out the keys, and in a wide one the
// queries.
inline constexpr int narrow_tile = 16;
inline constexpr int wide_tile = 64;

inline bool flashinfer_takes(int head_dim) { return head_dim == 64 || head_dim == 128 || head_dim == 256; }

// How the product of a query and a key becomes a score, in powers of two.
struct ScoreRule {
  float scale;
  float cap_reciprocal;  // 0 is no cap
  float cap;
  bool is_causal;   // the tile's last query is then paired with its last key
  uint32_t window;  // of a causal tile; without one, this is more than any tile has keys

  // `distance` is the query's position less the key's.
  PATCHSWEEP_ON_DEVICE bool hides(int distance) const {
    return is_causal && static_cast<uint32_t>(distance) >= window;
  }

  template <class Tanh>
  PATCHSWEEP_ON_DEVICE float score(float product, const Tanh& tanh) const {
    if (cap_reciprocal == 0) return product * (scale * log2_of_e);
    return tanh(product * (scale * cap_reciprocal)) * (cap * log2_of_e);
  }
};

struct TileAttention {
  const Bfloat16* queries;  // [places, kv_heads, head_dim]
  const Bfloat16* keys;     // these two are [kv_heads, pool_slots, head_dim]
  const Bfloat16* values;
  int64_t pool_slots;
  int kv_heads;
  int head_dim;
  ScoreRule rule;

  int tile_queries;  // `narrow_tile` or `wide_tile`
  int64_t tiles;
  const int32_t* query_starts;
  const int32_t* key_starts;
  const int32_t* key_counts;
  const int32_t* counting;  // 0, 1, 2 and so on, up to `tiles`
  const int32_t* zeros;     // one for each tile

  Bfloat16* outputs;   // like the queries
  float* log_sum_exp;  // [places, kv_heads], in base two
};

// Queues the call on a CUDA stream.
void launch(const TileAttention& call, void* stream);

}  // namespace patchsweep::model::cuda
