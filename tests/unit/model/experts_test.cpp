// The steps of a mixture of experts, on every backend.

#include <ATen/ops/empty.h>
#include <ATen/ops/randint.h>
#include <ATen/ops/tensor.h>

#include "tests/unit/model/backends.h"

namespace patchsweep::model {

namespace {

TEST_P(Backends, RouteToTheHighestScoresAndOfATieToTheLower) {
  const Tensor scores = at::tensor({0.5, 2.0, -1.0, 2.0, 2.0, 3.0, 0.0, 1.0, -9.0, 4.0}).view({2, 5});
  const Tensor chosen = at::tensor({0, 1, 0, 1, 0, 1, 0, 0, 0, 1}).view({2, 5}) * scores.softmax(1);
  for (const bool sums_to_one : {false, true}) {
    const Routing routing = make()->route(floats(scores), {5, 2, sums_to_one});
    EXPECT_TRUE(routing.experts.cpu().equal(at::tensor({1, 3, 4, 0}).view({2, 2})));
    expect_close(routing.weights, sums_to_one ? chosen / chosen.sum(1, true) : chosen);
  }
}

TEST_P(Backends, AScoreThatIsNoNumberGivesRealExpertsAndSpoilsTheirWeights) {
  const Routing routing = make()->route(floats(at::tensor({NAN, NAN, NAN, NAN}).view({1, 4})), {4, 2, true});
  EXPECT_TRUE(routing.experts.cpu().equal(at::tensor({0, 1}).view({1, 2})));
  EXPECT_TRUE(routing.weights.cpu().narrow(1, 0, 2).isnan().all().item<bool>());
}

// The first expert gets more than one tile of rows, and the last gets none. A width of 40 takes the tensor
// cores.
TEST_P(Backends, MixExperts) {
  constexpr int64_t rows = 35;
  constexpr int64_t count = 4;
  const auto backend = make();
  const auto stacked = [&](const Tensor& matrices) {
    const auto fill = [&](const Tensor& into) { into.copy_(matrices); };
    return Weights::Affine{
        {backend->make_matrices(count, matrices.size(1), matrices.size(2), GetParam().operand_type, fill),
         matrices.size(1)}};
  };
  for (const auto& [hidden, width] : {std::pair(72, 40), std::pair(6, 5)}) {
    const Tensor x = random_numbers({rows, hidden});
    const Tensor in = random_numbers({count, 2 * width, hidden}) / 8;
    const Tensor out = random_numbers({count, hidden, width}) / 8;
    const Tensor scores = random_numbers({rows, count}) / 4 + at::tensor({2, 0, 0, -9});
    const Routing routing = backend->route(floats(scores), {count, 2, true});
    const Tensor ours = at::empty({rows, hidden}, backend->floats());
    backend->mix_experts(operands(x), routing, {.in = stacked(in), .out = stacked(out)}, ours);

    const std::vector<Tensor> wide = x.matmul(in.transpose(1, 2)).chunk(2, 2);
    const Tensor of_all = (wide[0] * wide[0].sigmoid() * wide[1]).bmm(out.transpose(1, 2));
    // What lies between the two products is rounded to an operand.
    expect_close(operands(ours), (of_all * routing.weights.cpu().t().unsqueeze(2)).sum(0));
  }
}

}  // namespace

}  // namespace patchsweep::model
