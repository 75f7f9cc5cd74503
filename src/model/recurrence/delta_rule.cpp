#include "src/model/recurrence/delta_rule.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/linalg_solve_triangular.h>
#include <ATen/ops/silu.h>
#include <ATen/ops/softplus.h>
#include <ATen/ops/stack.h>

#include <cmath>

namespace patchsweep::model {

DeltaInputs delta_inputs(const Tensor& records, const Weights::Recurrence& weights,
                         const arch::RecurrentShape& shape) {
  const int64_t tokens = records.size(0) - (arch::convolution_taps - 1);
  const auto tap = [&](int64_t index) {
    // The clone is no inference tensor, so autograd may keep it.
    return records.narrow(0, index, tokens).narrow(1, 0, shape.channels()) *
           weights.taps.values[index].clone();
  };
  Tensor sum = tap(0);
  for (int64_t index = 1; index < arch::convolution_taps; ++index) sum = sum + tap(index);
  const std::vector<Tensor> parts =
      at::silu(sum).split_with_sizes({shape.key_width(), shape.key_width(), shape.value_width()}, 1);

  const auto by_head = [](const Tensor& x, int64_t heads) {
    return x.unflatten(1, {heads, -1}).transpose(0, 1);
  };
  const auto of_unit_length = [&](const Tensor& x) {
    const Tensor heads = by_head(x, shape.key_heads);
    const Tensor unit =
        heads * ((heads * heads).sum(2, /*keepdim=*/true) + arch::unit_length_epsilon).rsqrt();
    return unit.unsqueeze(1).expand({-1, shape.heads / shape.key_heads, -1, -1}).flatten(0, 1);
  };
  const std::vector<Tensor> rates = records.slice(0, -tokens).slice(1, shape.channels()).chunk(2, 1);
  const Tensor log_decays =
      -weights.log_speeds.values.exp() * at::softplus(rates[1] + weights.decay_biases.values);
  return {.queries = of_unit_length(parts[0]) / std::sqrt(shape.key_dim),
          .keys = of_unit_length(parts[1]),
          .values = by_head(parts[2], shape.heads),
          .log_decays = by_head(log_decays, shape.heads),
          .strengths = by_head(rates[0].sigmoid(), shape.heads)};
}

Tensor step_by_step(const DeltaInputs& inputs, const Tensor& state) {
  std::vector<Tensor> outputs;
  for (int64_t token = 0; token < inputs.keys.size(1); ++token) {
    const auto own = [&](const Tensor& all) { return all.narrow(1, token, 1); };
    state.mul_(own(inputs.log_decays).exp());
    const Tensor change = own(inputs.strengths) * (own(inputs.values) - own(inputs.keys).bmm(state));
    state.addcmul_(own(inputs.keys).transpose(1, 2), change);
    outputs.push_back(own(inputs.queries).bmm(state).squeeze(1));
  }
  return at::stack(outputs);
}

// Token j adds key_j ⊗ change_j to the state, of which `kept[i, j]` is left at token i. Each change depends
// on the earlier ones, which makes a triangular system of equations.
Tensor all_at_once(const DeltaInputs& inputs) {
  // Two long sums may differ by little, so they are taken in float64.
  const Tensor sums = inputs.log_decays.to(at::kDouble).cumsum(1);
  const Tensor kept = (sums - sums.transpose(1, 2)).to(at::kFloat).tril().exp().tril();
  const Tensor columns = inputs.keys.transpose(1, 2);
  const Tensor changes = at::linalg_solve_triangular(inputs.strengths * kept * inputs.keys.bmm(columns),
                                                     inputs.strengths * inputs.values, /*upper=*/false,
                                                     /*left=*/true, /*unitriangular=*/true);
  return (kept * inputs.queries.bmm(columns)).bmm(changes).transpose(0, 1);
}

}  // namespace patchsweep::model
