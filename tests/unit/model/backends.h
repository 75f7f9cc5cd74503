#pragma once

#include <ATen/Context.h>
#include <ATen/TensorOperators.h>
#include <ATen/ops/randn.h>
#include <gtest/gtest.h>
#include <hwy/targets.h>

#include "cluster/gpu.h"
#include "src/model/backend.h"
#include "src/model/backends/cuda/runtime.h"
#include "tests/support/simulated_cuda/device.h"

// The fixture of the tests that run on every backend. backend_test.cpp lists the backends.

namespace patchsweep::model {

struct Variant {
  std::string name;
  std::function<std::unique_ptr<Backend>(BackendSetting)> make;
  at::Device device = at::kCPU;
  at::ScalarType operand_type = at::kFloat;
  int64_t instruction_set = 0;
  bool rounds_inputs = false;  // of a product, though its operands are float32
};

std::vector<Variant> variants();
std::vector<Variant> bfloat16_units();

inline std::ostream& operator<<(std::ostream& out, const Variant& variant) { return out << variant.name; }

// bfloat16 holds these exactly, so every backend starts from the same numbers.
inline Tensor random_numbers(at::IntArrayRef shape) {
  return at::randn(shape).to(at::kBFloat16).to(at::kDouble);
}

class Backends : public testing::TestWithParam<Variant> {
 protected:
  void SetUp() override {
    if (GetParam().device.is_cuda()) {
      if (cluster::find_gpus().found.empty()) GTEST_SKIP() << "there is no GPU";
      cuda::use_gpu(0);
    }
#if PATCHSWEEP_SIMULATED
    simulated::device().runs_teams_as_threads = true;
#endif
    hwy::SetSupportedTargetsForTest(GetParam().instruction_set);
    at::manual_seed(0);
  }

  void TearDown() override {
#if PATCHSWEEP_SIMULATED
    simulated::device().runs_teams_as_threads = false;
#endif
    hwy::SetSupportedTargetsForTest(0);
  }

  std::unique_ptr<Backend> make() const {
    return GetParam().make({model, arch::shard_of(model, 0, 1), GetParam().device, GetParam().operand_type});
  }

  static Tensor floats(const Tensor& x) { return x.to(at::kFloat).to(GetParam().device); }
  static Tensor operands(const Tensor& x) { return x.to(GetParam().operand_type).to(GetParam().device); }

  // A CPU may keep a matrix in either type.
  static std::vector<Weight> packed(const Backend& backend, const Tensor& matrix) {
    const auto made_in = [&](at::ScalarType type) {
      const auto fill = [&](const Tensor& rows) { rows.copy_(matrix); };
      return Weight{backend.make_matrix(matrix.size(0), matrix.size(1), type, fill), matrix.size(0)};
    };
    std::vector<Weight> forms{made_in(GetParam().operand_type)};
    if (GetParam().device.is_cpu()) forms.push_back(made_in(at::kBFloat16));
    return forms;
  }

  // A result that has been rounded to an operand may be off by a few of bfloat16's last places.
  static void expect_close(const Tensor& ours, const Tensor& exact) {
    ASSERT_EQ(ours.sizes(), exact.sizes());
    const double tolerance = ours.scalar_type() == at::kBFloat16 ? 1e-2 : 2e-5;
    EXPECT_LT((ours.cpu().to(at::kDouble) - exact).abs().max().item<double>(),
              tolerance * std::max(1.0, exact.abs().max().item<double>()));
  }

  arch::Architecture model{.layers = 1,
                           .hidden = 74,
                           .heads = 6,
                           .kv_heads = 2,
                           .head_dim = 24,
                           .vocabulary = 75,
                           .layer_specs = {{.mlp_width = 2101}},
                           .rope = arch::Rope(),
                           .attention_scale = 0.2};
  Batch no_rows{{}, 2, Phase::prefill};
};

}  // namespace patchsweep::model
