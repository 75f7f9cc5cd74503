// The vector kernels beside the plain ones, on every instruction set that this processor has. No size is a
// multiple of a vector's.

#include "src/model/kernels.h"

#include <ATen/Context.h>
#include <ATen/TensorOperators.h>
#include <ATen/ops/randn.h>
#include <gtest/gtest.h>
#include <hwy/targets.h>

namespace patchsweep {
namespace {

void expect_close(const Tensor& fast, const Tensor& plain) {
  ASSERT_EQ(fast.sizes(), plain.sizes());
  EXPECT_LT((fast - plain).abs().max().item<double>(),
            2e-5 * std::max(1.0, plain.abs().max().item<double>()));
}

class VectorKernels : public testing::TestWithParam<int64_t> {
 protected:
  void SetUp() override {
    hwy::SetSupportedTargetsForTest(GetParam());
    at::manual_seed(0);
    fast = make_vector_kernels();
  }
  void TearDown() override { hwy::SetSupportedTargetsForTest(0); }

  std::unique_ptr<Kernels> fast;
  Kernels plain;
};
INSTANTIATE_TEST_SUITE_P(, VectorKernels, testing::ValuesIn(hwy::SupportedAndGeneratedTargets()));

TEST_P(VectorKernels, Project) {
  for (const int64_t rows : {1, 5, 13, 157}) {
    for (const auto& [outputs, inputs] : {std::pair(3, 7), {70, 33}, {45, 1301}}) {
      const Tensor matrix = at::randn({outputs, inputs});
      const Tensor x = at::randn({1, rows, inputs + 2}).narrow(-1, 1, inputs);
      const Weight bias{at::randn({outputs}), outputs};
      expect_close(fast->project(x, {{fast->pack(matrix), outputs}, bias}),
                   plain.project(x, {{matrix, outputs}, bias}));
    }
  }
}

TEST_P(VectorKernels, LookUp) {
  const Tensor matrix = at::randn({75, 9});
  const Tensor rows = to_tensor(std::vector<int64_t>{0, 74, 33, 31}, at::kCPU).view({2, 2});
  expect_close(fast->look_up({fast->pack(matrix), 75}, rows), plain.look_up({matrix, 75}, rows));
}

TEST_P(VectorKernels, NormalizeActivateAndWeigh) {
  const Tensor x = 5 * at::randn({2, 3, 74});
  const Weights::Affine norm{{at::randn({74}), 74}};
  for (const NormKind kind : {NormKind::rms, NormKind::rms_one_plus_weight})
    expect_close(fast->normalize(x, norm, kind, 1e-5), plain.normalize(x, norm, kind, 1e-5));
  for (const Activation activation : {Activation::silu, Activation::gelu_tanh}) {
    for (const bool gated : {false, true})
      expect_close(fast->activate(x.clone(), activation, gated),
                   plain.activate(x.clone(), activation, gated));
  }
  const auto shares = [&](const Kernels& kernels) {
    const Tensor weights = kernels.weigh(x[0].clone(), 0.7);
    return weights / weights.sum(-1, true);
  };
  expect_close(shares(*fast), shares(plain));
}

TEST_P(VectorKernels, Rotate) {
  const Tensor angles = at::randn({1, 5, 1, 19});
  const Tensor heads = at::randn({2, 5, 3, 38});
  const Tensor same = heads.clone();
  fast->rotate(heads, {angles.cos(), angles.sin()});
  plain.rotate(same, {angles.cos(), angles.sin()});
  expect_close(heads, same);
}

TEST_P(VectorKernels, AttendInParts) {
  for (const int64_t tokens : {1, 7, 45}) {
    const Tensor queries = at::randn({2, tokens, 6, 22});
    const Tensor own = at::randn({2, 2, 2, tokens, 22});
    const Tensor shared = at::randn({2, 2, 2, 301, 22});
    std::vector<int64_t> ranges;
    for (int64_t token = 0; token < tokens; ++token)
      ranges.insert(ranges.end(), {token * 6, 301 - token % 3});
    for (const AttentionOptions& options : {AttentionOptions{0.2}, AttentionOptions{1, 3}}) {
      const auto attend = [&](const Kernels& kernels) {
        PartialAttention sum;
        kernels.attend(sum, queries, own[0], own[1], {.is_causal = true}, options);
        kernels.attend(sum, queries, shared[0], shared[1],
                       kernels.sight(to_tensor(ranges, at::kCPU).view({-1, 2}), 301, queries.options()),
                       options);
        return sum.output;
      };
      expect_close(attend(*fast), attend(plain));
    }
  }
}

}  // namespace
}  // namespace patchsweep
