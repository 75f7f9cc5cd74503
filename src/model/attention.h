#pragma once

#include <optional>

#include "src/model/tensor.h"

namespace patchsweep {

// Added to the score of a key that a query may not see. It is finite so that a query that sees none of a set
// of keys gets a weight of zero for that set, and not a NaN.
inline constexpr float unseen = -1e30F;

struct AttentionOptions {
  double scale = 1;
  std::optional<double> cap;
};

// Which keys each query sees, alike in every row: all, unless one member says otherwise. Each kind of kernels
// makes its own.
struct Sight {
  bool is_causal = false;  // only with as many keys as queries
  Tensor ranges;           // [queries or more, 2]
  Tensor mask;             // [queries or more, keys] of 0 and `unseen`, in the queries' type
};

// Attention over some of the keys. Parts merge exactly, so that keys which many rows share are read once for
// all of them (Juravsky et al., Hydragen, arXiv 2402.05099).
struct PartialAttention {
  Tensor output;       // [rows, queries, heads, head_dim]
  Tensor log_weights;  // [rows, queries, heads], float32: the log of the sum of the scores' exponentials

  // Takes `other` as it is while this one is empty. Their rows and queries may be folded differently.
  void merge(const PartialAttention& other);
};

// With libtorch's fused kernels where they serve. queries: [rows, queries, heads, head_dim]. keys and values:
// [rows, kv_heads, keys, head_dim].
PartialAttention attend_to(const Tensor& queries, const Tensor& keys, const Tensor& values,
                           const Sight& sight, const AttentionOptions& options);

}  // namespace patchsweep
