#include "src/model/kernels.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/embedding.h>
#include <ATen/ops/gelu.h>
#include <ATen/ops/layer_norm.h>
#include <ATen/ops/linalg_vector_norm.h>
#include <ATen/ops/linear.h>
#include <ATen/ops/pow.h>
#include <ATen/ops/silu.h>
#include <ATen/ops/zeros.h>

#include <numbers>

namespace patchsweep {

Tensor Kernels::project(const Tensor& x, const Weights::Affine& projection) const {
  at::DimVector shape(x.sizes());
  shape.back() = projection.weight.outputs;
  return at::linear(x.reshape({-1, x.size(-1)}), projection.weight.values, projection.bias.values)
      .view(shape);
}

Tensor Kernels::look_up(const Weight& matrix, const Tensor& rows) const {
  return at::embedding(matrix.values, rows);
}

Tensor Kernels::normalize(const Tensor& x, const Weights::Affine& norm, NormKind kind, double epsilon) const {
  const Tensor& weight = norm.weight.values;
  if (kind == NormKind::layer || kind == NormKind::layer_unweighted) {
    return at::layer_norm(x, {x.size(-1)}, weight, norm.bias.values, epsilon);
  }
  const Tensor length = at::linalg_vector_norm(x, 2, {-1}, /*keepdim=*/true, at::kFloat);
  const Tensor unit = x * length.square_().div_(x.size(-1)).add_(epsilon).rsqrt_();
  // One plus a small weight would round to one in bfloat16.
  return unit.mul_(kind == NormKind::rms ? weight : weight.to(at::kFloat) + 1).to(x.scalar_type());
}

Tensor Kernels::activate(const Tensor& x, Activation activation, bool gated) const {
  const int64_t width = x.size(-1) / (gated ? 2 : 1);
  Tensor active = x.narrow(-1, 0, width);
  switch (activation) {
    case Activation::silu: at::silu_(active); break;
    case Activation::gelu: at::gelu_(active); break;
    case Activation::gelu_tanh: at::gelu_(active, "tanh"); break;
    case Activation::relu: active.relu_(); break;
  }
  return gated ? active.mul_(x.narrow(-1, width, width)) : active;
}

void Kernels::rotate(const Tensor& heads, const Rotation& rotation) const {
  const std::vector<Tensor> halves = heads.chunk(2, -1);
  const Tensor first_times_sin = halves[0] * rotation.sin;
  halves[0].mul_(rotation.cos).addcmul_(halves[1], rotation.sin, -1);
  halves[1].mul_(rotation.cos).add_(first_times_sin);
}

Sight Kernels::sight(const Tensor& ranges, int64_t keys, const at::TensorOptions& like) const {
  const Tensor key = at::arange(keys, ranges.options());
  const Tensor barred = (key < ranges.narrow(1, 0, 1)) | (key >= ranges.narrow(1, 1, 1));
  return {.mask = at::zeros(barred.sizes(), like).masked_fill_(barred, unseen)};
}

void Kernels::attend(PartialAttention& sum, const Tensor& queries, const Tensor& keys, const Tensor& values,
                     const Sight& sight, const AttentionOptions& options) const {
  sum.merge(attend_to(queries, keys, values, sight, options));
}

Tensor Kernels::weigh(const Tensor& logits, double temperature) const {
  return logits.div_(temperature).softmax(1);
}

void soft_cap(const Tensor& x, double cap) { x.div_(cap).tanh_().mul_(cap); }

Tensor rope_frequencies(const Rope& rope, int head_dim) {
  // In float32 like transformers: far into a prompt, more exact angles would be different ones.
  const Tensor plain = at::pow(rope.theta, at::arange(0, head_dim, 2, at::kFloat) / head_dim).reciprocal();
  if (!rope.blend) return plain / rope.factor;
  const auto [low, high, original_context] = *rope.blend;
  const Tensor turns = plain * (original_context / (2 * std::numbers::pi));
  const Tensor kept = ((turns - low) / (high - low)).clamp(0, 1);
  return (1 - kept) * plain / rope.factor + kept * plain;
}

}  // namespace patchsweep
