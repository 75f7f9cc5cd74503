#include "src/model/rope.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/pow.h>
#include <ATen/ops/tensor.h>

#include <algorithm>
#include <cmath>
#include <numbers>

namespace patchsweep::model {
namespace {

// For each pair, 1 if YaRN leaves its frequency, 0 if it slows it fully, and on a ramp between the two.
Tensor kept_by_yarn(const arch::Rope::Yarn& yarn, double theta, int width) {
  const auto pair_that_turns = [&](double turns) {
    return width * std::log(yarn.original_context / (turns * 2 * std::numbers::pi)) / (2 * std::log(theta));
  };
  double first = pair_that_turns(yarn.many_turns);
  double last = pair_that_turns(yarn.few_turns);
  if (yarn.has_whole_bounds) {
    first = std::floor(first);
    last = std::ceil(last);
  }
  first = std::max(first, 0.0);
  last = std::min(last, width - 1.0);
  const double length = first == last ? 0.001 : last - first;
  return 1 - ((at::arange(width / 2, at::kFloat) - first) / length).clamp(0, 1);
}

// In float32 and in transformers' order of steps: far into a prompt, more exact angles would be different
// ones.
Tensor frequencies_of(const arch::Rope& rope, int width) {
  const Tensor periods = at::pow(rope.theta, at::arange(0, width, 2, at::kFloat) / width);
  const Tensor plain = periods.reciprocal();
  if (rope.pair_factors) return (at::tensor(rope.pair_factors->in_use) * periods).reciprocal();
  if (rope.yarn) {
    const Tensor kept = kept_by_yarn(*rope.yarn, rope.theta, width);
    return (rope.factor * periods).reciprocal() * (1 - kept) + plain * kept;
  }
  if (rope.blend) {
    const auto [low, high, original_context] = *rope.blend;
    const Tensor turns = plain * (original_context / (2 * std::numbers::pi));
    const Tensor kept = ((turns - low) / (high - low)).clamp(0, 1);
    return (1 - kept) * plain / rope.factor + kept * plain;
  }
  plain.slice(0, static_cast<int64_t>(rope.share_of_pairs * width / 2)).zero_();
  return plain / rope.factor;
}

}  // namespace

RotaryEmbedding::RotaryEmbedding(const arch::Rope& rope, int head_dim, at::Device device)
    : frequencies_(frequencies_of(rope, rope.turning_numbers(head_dim)).to(device)),
      amplitude_(rope.amplitude),
      query_growth_(rope.query_growth) {}

Rotation RotaryEmbedding::rotation_at(const Tensor& positions) const {
  const Tensor column = positions.to(at::kFloat).unsqueeze(1);
  const Tensor angles = column * frequencies_;
  Rotation rotation{angles.cos(), angles.sin()};
  if (amplitude_ != 1) rotation = {rotation.cos.mul_(amplitude_), rotation.sin.mul_(amplitude_)};
  if (query_growth_)
    rotation.query_factors =
        (column / query_growth_->original_context).floor_().add_(1).log_().mul_(query_growth_->rate).add_(1);
  return rotation;
}

Tensor rotated(const Tensor& heads, const Rotation& rotation) {
  if (!rotation.cos.defined()) return heads;
  const Tensor cos = first_rows(rotation.cos, heads.size(0)).unsqueeze(1);
  const Tensor sin = first_rows(rotation.sin, heads.size(0)).unsqueeze(1);
  const int64_t pairs = rotation.pairs();
  const Tensor first = heads.narrow(-1, 0, pairs);
  const Tensor second = heads.narrow(-1, pairs, pairs);
  const Tensor rest = heads.slice(-1, 2 * pairs);
  return at::cat({first * cos - second * sin, second * cos + first * sin, rest}, -1);
}

}  // namespace patchsweep::model
