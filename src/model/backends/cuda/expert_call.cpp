#include "src/model/backends/cuda/expert_call.h"

#include <ATen/ops/empty.h>

#include <algorithm>

#include "src/base/rounding.h"
#include "src/model/backends/cuda/kernels.h"
#include "src/model/backends/cuda/numbers.h"
#include "src/model/backends/cuda/packed_call.h"

namespace patchsweep::model::cuda {

namespace {

Tensor empty_list(const Backend& backend, at::IntArrayRef shape) {
  return at::empty(shape, backend.floats().dtype(at::kInt));
}

// [tiles, tile_rows], as `ListChoices` describes it. An expert wastes less than one tile, and only if it is
// used.
Tensor tiles_of(const Backend& backend, const Routing& routing) {
  const auto choices = static_cast<int>(routing.experts.numel());
  const auto count = static_cast<int>(routing.weights.size(1));
  const int32_t* const experts = numbers_of<int32_t>(routing.experts);
  const Tensor counts = empty_list(backend, {count});
  Tensor tiles =
      empty_list(backend, {choices / tile_rows + std::min(count, choices), tile_rows}).fill_(no_row);
  launch(CountChoices{experts, choices, numbers_of<int32_t>(counts)}, count, backend.stream());
  launch(ListChoices{experts, choices, numbers_of<int32_t>(counts), numbers_of<int32_t>(tiles)}, count,
         backend.stream());
  return tiles;
}

// `rows` has a row for each choice, or one for each token, which serves all of that token's choices.
template <class Operand, class Output>
Tensor multiply_by_experts(const Backend& backend, const Tensor& rows, const Weights::Affine& stack,
                           const Routing& routing, const Tensor& tiles) {
  const Weight& weight = stack.weight;
  const Tensor x = weight.in_own_order(rows);
  const int64_t choices = routing.experts.numel();
  const auto strips = static_cast<int>(parts_of(weight.outputs, expert_strip_outputs));
  Tensor output = at::empty({choices, weight.outputs},
                            std::is_same_v<Output, float> ? backend.floats() : backend.operands());
  const auto launch_with = [&]<class Matrices>(const Matrices& matrices) {
    launch(ExpertProduct<Operand, Matrices, Output>{.x = {numbers_of<Operand>(x)},
                                                    .choices_per_row = static_cast<int>(choices / x.size(0)),
                                                    .matrices = matrices,
                                                    .biases = numbers_of(stack.bias.values),
                                                    .outputs = static_cast<int>(weight.outputs),
                                                    .inputs = static_cast<int>(x.size(1)),
                                                    .experts = numbers_of<int32_t>(routing.experts),
                                                    .tiles = numbers_of<int32_t>(tiles),
                                                    .strips = strips,
                                                    .output = numbers_of<Output>(output)},
           tiles.size(0) * strips, backend.stream());
  };
  if (weight.format) {
    launch_with(packed_rows_of(weight));
  } else {
    launch_with(PlainRows<Operand>{numbers_of<Operand>(weight.values)});
  }
  return output;
}

}  // namespace

Routing route(const Backend& backend, const Tensor& scores, const arch::Experts& experts) {
  Routing routing{empty_list(backend, {scores.size(0), experts.active}),
                  at::empty(scores.sizes(), backend.floats())};
  launch(Route{.scores = numbers_of(scores),
               .count = experts.count,
               .active = experts.active,
               .weights_sum_to_one = experts.weights_sum_to_one,
               .experts = numbers_of<int32_t>(routing.experts),
               .weights = numbers_of(routing.weights)},
         scores.size(0), backend.stream());
  return routing;
}

template <class Operand>
void mix_experts(const Backend& backend, const Tensor& x, const Routing& routing,
                 const Weights::Branch& experts, const Tensor& into) {
  const Tensor tiles = tiles_of(backend, routing);
  const Tensor active =
      backend.activate(multiply_by_experts<Operand, Operand>(backend, x, experts.in, routing, tiles));
  const Tensor outputs = multiply_by_experts<Operand, float>(backend, active, experts.out, routing, tiles);
  launch(AddExperts{.outputs = numbers_of(outputs),
                    .experts = numbers_of<int32_t>(routing.experts),
                    .weights = numbers_of(routing.weights),
                    .count = static_cast<int>(routing.weights.size(1)),
                    .active = static_cast<int>(routing.experts.size(1)),
                    .width = static_cast<int>(into.size(1)),
                    .sums = numbers_of(into)},
         into.size(0), backend.stream());
}

template void mix_experts<float>(const Backend&, const Tensor&, const Routing&, const Weights::Branch&,
                                 const Tensor&);
template void mix_experts<Bfloat16>(const Backend&, const Tensor&, const Routing&, const Weights::Branch&,
                                    const Tensor&);

}  // namespace patchsweep::model::cuda
