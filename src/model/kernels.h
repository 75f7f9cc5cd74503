#pragma once

#include <memory>

#include "src/arch/architecture.h"
#include "src/model/attention.h"
#include "src/model/weights.h"

namespace patchsweep {

// The angles by which rotary embeddings turn each pair of a head's numbers. Both [rows or 1, tokens, 1,
// head_dim / 2].
struct Rotation {
  Tensor cos;
  Tensor sin;
};

// The steps of a forward pass in plain libtorch, for any device and type. Faster ones override these, and are
// tested against them.
class Kernels {
 public:
  virtual ~Kernels() = default;

  // [outputs, inputs], in the layout that `project` and `look_up` want.
  virtual Tensor pack(const Tensor& matrix) const { return matrix; }

  // x: [..., inputs] to [..., outputs].
  virtual Tensor project(const Tensor& x, const Weights::Affine& projection) const;

  // The matrix's rows: [...] to [..., inputs].
  virtual Tensor look_up(const Weight& matrix, const Tensor& rows) const;

  // Over the last axis, in float32 whatever the type of x.
  virtual Tensor normalize(const Tensor& x, const Weights::Affine& norm, NormKind kind, double epsilon) const;

  // x: [..., width], or with a gate [..., 2 * width], the gate first. May overwrite x.
  virtual Tensor activate(const Tensor& x, Activation activation, bool gated) const;

  // heads: [rows, tokens, heads, head_dim], in place. Number i pairs with number i + head_dim / 2.
  virtual void rotate(const Tensor& heads, const Rotation& rotation) const;

  // ranges: [queries, 2], the first key that each query sees and the one after its last. `like` has the
  // queries' type.
  virtual Sight sight(const Tensor& ranges, int64_t keys, const at::TensorOptions& like) const;

  // Merges the attention over some more keys into `sum`, which starts empty. queries: [rows, queries, heads,
  // head_dim]. keys and values: [rows, kv_heads, keys, head_dim].
  virtual void attend(PartialAttention& sum, const Tensor& queries, const Tensor& keys, const Tensor& values,
                      const Sight& sight, const AttentionOptions& options) const;

  // Float32 [rows, vocabulary] to weights in proportion to the softmax, with a NaN in any row that was not
  // finite. May overwrite the logits.
  virtual Tensor weigh(const Tensor& logits, double temperature) const;
};

// For float32 on a CPU.
std::unique_ptr<Kernels> make_vector_kernels();

// cap * tanh(x / cap), in place.
void soft_cap(const Tensor& x, double cap);

// Radians per position: [head_dim / 2], float32, on the CPU.
Tensor rope_frequencies(const Rope& rope, int head_dim);

}  // namespace patchsweep
