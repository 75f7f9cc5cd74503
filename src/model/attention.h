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
  bool causal = false;  // only with as many keys as queries, and no mask
  Tensor mask;          // [queries, keys] of 0 and `unseen`, in the queries' type; may be undefined
};

// Attention over some of the keys. Parts merge exactly, so that keys which many rows share are read once for
// all of them (Juravsky et al., Hydragen, arXiv 2402.05099).
struct PartialAttention {
  Tensor output;       // [rows, queries, heads, head_dim]
  Tensor log_weights;  // [rows, queries, heads], float32: the log of the sum of the scores' exponentials

  void merge(const PartialAttention& other);
};

// queries: [rows, queries, heads, head_dim]. keys and values: [rows, kv_heads, keys, head_dim].
PartialAttention attend(const Tensor& queries, const Tensor& keys, const Tensor& values,
                        const AttentionOptions& options);

// The same by matrix products and a softmax. It serves capped scores, which no fused kernel takes.
PartialAttention attend_unfused(const Tensor& queries, const Tensor& keys, const Tensor& values,
                                const AttentionOptions& options);

}  // namespace patchsweep
