// One suite for every backend: the reference, the SIMD one on each instruction set that this processor has,
// and the CUDA one. Expected values are the textbook equations in double. No size is a multiple of a
// vector's.

#include "src/model/backend.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/gelu.h>
#include <ATen/ops/zeros.h>
#include <gtest/gtest.h>
#include <hwy/targets.h>

#include "src/model/backends/simd/matrices.h"
#include "src/model/backends/simd/simd.h"
#include "tests/unit/model/backends.h"

namespace patchsweep::model {

std::vector<Variant> variants() {
  const at::Device gpu(at::kCUDA, 0);
  std::vector<Variant> all{{"reference", make_reference_backend},
                           {"reference_on_gpu", make_reference_backend, gpu, at::kBFloat16},
                           {"cuda_float32", make_cuda_backend, gpu},
                           {"cuda_bfloat16", make_cuda_backend, gpu, at::kBFloat16}};
  const auto make = [](BackendSetting setting) {
    return make_simd_backend(std::move(setting), Dtype::float32);
  };
  for (const int64_t target : hwy::SupportedAndGeneratedTargets())
    all.push_back({std::string("simd_") + hwy::TargetName(target), make, at::kCPU, at::kFloat, target});
  return all;
}

// Every instruction set can do the first two, if slowly. oneDNN does the calls for AMX with AVX-512 too.
std::vector<Variant> bfloat16_units() {
  std::vector<Variant> all;
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    const auto add = [&](const char* name, simd::Bfloat16Unit unit) {
      all.push_back({std::string(name) + hwy::TargetName(target),
                     std::bind_front(simd::make_backend_with, unit), at::kCPU, at::kFloat, target, true});
    };
    add("float32_products_", simd::Bfloat16Unit::float32_products);
    add("pair_products_", simd::Bfloat16Unit::pair_products);
    if (target == HWY_AVX3_ZEN4 || (target == HWY_AVX3 && simd::has_amx()))
      add("amx_", simd::Bfloat16Unit::amx);
  }
  return all;
}

namespace {

INSTANTIATE_TEST_SUITE_P(, Backends, testing::ValuesIn(variants()), testing::PrintToStringParamName());

TEST_P(Backends, Linear) {
  const auto backend = make();
  for (const int64_t rows : {1, 5, 13, 157}) {
    for (const auto& [outputs, inputs] : {std::pair(3, 7), {70, 33}, {45, 1301}}) {
      const Tensor matrix = random_numbers({outputs, inputs});
      const Tensor bias = random_numbers({outputs});
      const Tensor x = random_numbers({rows, inputs});
      for (const Weight& weight : packed(*backend, matrix)) {
        const Tensor y = at::empty({rows, outputs}, backend->floats());
        backend->linear(operands(x), {weight, {floats(bias), outputs}}, y);
        expect_close(y, x.mm(matrix.t()) + bias);
      }
    }
  }
}

// The simulated device prefers another algorithm for up to 64 rows, and takes at most 128 at a time.
TEST_P(Backends, GiveARowTheSameBitsInAnyBatchOfABfloat16ProductOnAGpu) {
  if (GetParam().name != "cuda_bfloat16") GTEST_SKIP() << "only that backend pins its products";
  const auto backend = make();
  const Weights::Affine projection{packed(*backend, random_numbers({70, 512})).back()};
  const Tensor x = random_numbers({300, 512});
  const auto product_of_last = [&](int64_t rows) {
    const Tensor y = at::empty({rows, 70}, backend->floats());
    backend->linear(operands(x.slice(0, -rows)), projection, y);
    return y.cpu();
  };
  const Tensor whole = product_of_last(300);
  for (const int64_t rows : {1, 16, 17, 64, 65, 130})
    EXPECT_TRUE(product_of_last(rows).equal(whole.slice(0, -rows))) << rows;
}

class Bfloat16Products : public Backends {};
INSTANTIATE_TEST_SUITE_P(, Bfloat16Products, testing::ValuesIn(bfloat16_units()),
                         testing::PrintToStringParamName());

TEST_P(Bfloat16Products, RoundTheirInputsAndGiveARowTheSameBitsInAnyBatch) {
  const auto backend = make();
  for (const auto& [outputs, inputs] : {std::pair(3, 6), {70, 33}, {45, 2602}}) {
    const Tensor matrix = random_numbers({outputs, inputs});
    const Weights::Affine projection{packed(*backend, matrix).back()};
    const Tensor x = at::randn({157, inputs});
    const auto product_of = [&](const Tensor& rows) {
      Tensor y = at::empty({rows.size(0), matrix.size(0)}, backend->floats());
      backend->linear(rows, projection, y);
      return y;
    };
    const Tensor whole = product_of(x);
    expect_close(whole, x.to(at::kBFloat16).to(at::kDouble).mm(matrix.t()));
    for (const int64_t rows : {1, 5, 13, 33})
      EXPECT_TRUE(product_of(x.slice(0, -rows)).equal(whole.slice(0, -rows)))
          << rows << " rows of " << inputs;
  }
}

TEST_P(Bfloat16Products, LeaveTheMatrixFitForLookingUp) {
  const auto backend = make();
  const Tensor matrix = random_numbers({75, 10});
  const auto rows = no_rows.inputs.add(std::vector<int32_t>{74, 17});
  const Tensor found = at::empty({2, 10}, backend->floats());
  backend->look_up(packed(*backend, matrix).back(), rows, found);
  expect_close(found, at::cat({matrix[74], matrix[17]}).view({2, 10}));
}

TEST_P(Backends, LookUp) {
  const auto backend = make();
  const Tensor matrix = random_numbers({75, 9});
  const auto rows = no_rows.inputs.add(std::vector<int32_t>{74, no_row, 17});
  for (const Weight& weight : packed(*backend, matrix)) {
    const Tensor found = at::empty({3, 9}, backend->floats());
    backend->run(no_rows, [&] { backend->look_up(weight, rows, found); });
    expect_close(found, at::cat({matrix[74], matrix[0] * 0, matrix[17]}).view({3, 9}));
  }
}

// A GPU takes the second width in packs of several numbers, and the first one number at a time.
class Widths : public Backends {
 protected:
  void check_add_and_norm(int width);
  void check_activate(int width);
};
INSTANTIATE_TEST_SUITE_P(, Widths, testing::ValuesIn(variants()), testing::PrintToStringParamName());

TEST_P(Widths, AddAndNorm) {
  for (const int width : {74, 76}) check_add_and_norm(width);
}

TEST_P(Widths, Activate) {
  for (const int width : {2101, 2104}) check_activate(width);
}

void Widths::check_add_and_norm(int width) {
  model.hidden = width;
  const Tensor stream = random_numbers({3, width});
  const Tensor branch = random_numbers({3, width}) + 2;
  const Tensor weight = random_numbers({width});
  const Tensor sum = stream + branch;
  const auto unit = [](const Tensor& x) { return x / ((x * x).mean(1, true) + 1e-6).sqrt(); };
  const Tensor centred = unit(sum - sum.mean(1, true));
  const Weight loaded{floats(weight), width};
  const std::map<arch::NormKind, std::pair<Weights::Affine, Tensor>> cases{
      {arch::NormKind::rms, {{loaded}, unit(sum) * weight}},
      {arch::NormKind::rms_one_plus_weight, {{loaded}, unit(sum) * (1 + weight)}},
      {arch::NormKind::layer, {{loaded, loaded}, centred * weight + weight}},
      {arch::NormKind::layer_unweighted, {{}, centred}}};
  for (const auto& [kind, each] : cases) {
    model.norm = kind;
    const auto backend = make();
    const Tensor own = floats(stream);
    expect_close(backend->add_and_norm(own, floats(branch), &each.first), each.second);
    expect_close(own, sum);
    expect_close(backend->add_and_norm(own, {}, nullptr), sum);
    backend->norm_in_place(own, each.first);
    expect_close(own, each.second);
  }
}

void Widths::check_activate(int width) {
  const Tensor gate = 4 * random_numbers({2, width});
  const Tensor up = random_numbers({2, width});
  const std::map<arch::Activation, Tensor> cases{{arch::Activation::silu, gate * gate.sigmoid()},
                                                 {arch::Activation::gelu, at::gelu(gate)},
                                                 {arch::Activation::gelu_tanh, at::gelu(gate, "tanh")},
                                                 {arch::Activation::relu, gate.clamp_min(0)}};
  for (const auto& [activation, expected] : cases) {
    model.activation = activation;
    model.gated_mlp = true;
    expect_close(make()->activate(operands(at::cat({gate, up}, 1))), expected * up);
    model.gated_mlp = false;
    expect_close(make()->activate(operands(gate)), expected);
  }
  model.activation = arch::Activation::clamped_swiglu;
  model.gated_mlp = true;
  const Tensor low = gate.clamp_max(7);
  expect_close(make()->activate(operands(at::stack({gate, 8 * up}, 2).flatten(1))),
               ((8 * up).clamp(-7, 7) + 1) * low * (1.702 * low).sigmoid());
}

TEST_P(Backends, EditAndCopyRows) {
  const auto backend = make();
  const Tensor x = random_numbers({4, 74});
  const Tensor v = random_numbers({2, 74});
  const auto edits = no_rows.inputs.add(
      std::vector<RowEdit>{{0, 1, 0, 3, 0}, {}, {1, 0, 1, 0.5, 0}, {3, 1, 1, 0, -0.25, 0}});
  const auto copies = no_rows.inputs.add(std::vector<RowCopy>{{}, {2, 1}});
  const Tensor ours = floats(x);
  const Tensor table = floats(v);
  backend->run(no_rows, [&] {
    backend->edit(ours, edits, table);
    backend->copy_rows(ours, copies, table);
  });
  expect_close(
      ours, at::cat({3 * v[1], x[1] + 0.5 * v[0], x[2], x[3] - 0.25 * x[3].dot(v[0]) * v[1]}).view({4, 74}));
  expect_close(table, at::cat({v[0], x[2]}).view({2, 74}));
}

TEST_P(Backends, EditAndCopyRowsThatAreNarrowerThanTheTable) {
  const auto backend = make();
  const Tensor x = random_numbers({2, 10});
  const Tensor v = random_numbers({3, 74});
  const auto edits = no_rows.inputs.add(std::vector<RowEdit>{{1, 1, 1, 0, 2, 2}});
  const auto copies = no_rows.inputs.add(std::vector<RowCopy>{{0, 2}});
  const Tensor ours = floats(x);
  const Tensor table = floats(v);
  backend->run(no_rows, [&] {
    backend->edit(ours, edits, table.narrow(1, 0, 10));
    backend->copy_rows(ours, copies, table.narrow(1, 0, 10));
  });
  const Tensor starts = v.narrow(1, 0, 10);
  expect_close(ours[1], x[1] + 2 * x[1].dot(starts[2]) * starts[1]);
  expect_close(table[2], at::cat({x[0], v[2].narrow(0, 10, 64)}));
}

TEST_P(Backends, MoveKeysOntoThemselves) {
  const Tensor pool = random_numbers({3, 20, 8});
  const Tensor ours = operands(pool);
  make()->move_keys(ours, std::vector<KvMove>{{{3, 9}, 1}, {{13, 4}, 10}});
  expect_close(ours.narrow(1, 1, 13), at::cat({pool.narrow(1, 3, 9), pool.narrow(1, 13, 4)}, 1));
}

TEST_P(Backends, SamplingWeights) {
  const Tensor logits = 2 * random_numbers({2, 333}) + at::arange(333) / 4096.0;
  const auto shares = [](const Tensor& weights) { return weights / weights.sum(1, true); };
  Tensor expected = (logits / 0.7).softmax(1);
  expect_close(shares(make()->sampling_weights(floats(logits), {.temperature = 0.7}).cpu()), expected);

  const auto [sorted, order] = expected.sort(1, /*descending=*/true);
  const Tensor top = shares(sorted * (at::arange(333) < 40));
  const Tensor nucleus = shares(top * (top.cumsum(1) - top < 0.9));
  expected = expected.scatter(1, order, nucleus);
  expect_close(
      shares(make()->sampling_weights(floats(logits), {.temperature = 0.7, .top_k = 40, .top_p = 0.9}).cpu()),
      expected);
}

// Two texts share their first 131 tokens. They are read in one ragged pass, and then each takes a decode
// step.
class Attention : public Backends {
 protected:
  static constexpr int shared = 131;
  static constexpr int first_own = 7;
  static constexpr int second_own = 2;

  int64_t qkv_width() const { return int64_t{model.heads + 2 * model.kv_heads} * model.head_dim; }

  // The attention of a whole text, [tokens, heads * head_dim].
  Tensor expected_for(const Tensor& qkv, int window) const {
    const int64_t tokens = qkv.size(0);
    const auto parts = qkv.view({tokens, -1, model.head_dim}).split_with_sizes({6, 2, 2}, 1);
    const Tensor angles = angles_at(at::arange(tokens)).unsqueeze(1).repeat({1, 1, 2});
    const auto rotated = [&](const Tensor& x) {
      return x * angles.cos() + at::cat({-x.chunk(2, 2)[1], x.chunk(2, 2)[0]}, 2) * angles.sin();
    };
    const auto by_head = [](const Tensor& x) {
      return x.repeat_interleave(6 / x.size(1), 1).transpose(0, 1);
    };
    Tensor scores =
        by_head(rotated(parts[0])).bmm(by_head(rotated(parts[1])).transpose(1, 2)) * model.attention_scale;
    if (model.score_cap) scores = (scores / *model.score_cap).tanh() * *model.score_cap;
    const Tensor distances = at::arange(tokens).unsqueeze(1) - at::arange(tokens);
    scores.masked_fill_((distances < 0) | (distances >= (window == 0 ? tokens : window)), -1e300);
    return scores.softmax(2).bmm(by_head(parts[2])).transpose(0, 1).flatten(1);
  }

  Tensor angles_at(const Tensor& positions) const {
    return positions.to(at::kDouble).unsqueeze(1) / (1 + at::arange(model.head_dim / 2));
  }

  Tensor attend(Backend& backend, std::vector<Sequence> sequences, Phase phase, const Tensor& qkv,
                int window) const {
    Batch batch(std::move(sequences), 2, phase);
    const auto plan =
        backend.plan_attention(batch, std::ssize(batch.sequences), window, backend.shard().heads[0]);
    Tensor output;
    backend.run(batch, [&] {
      const Tensor angles = angles_at(backend.tensor_of(batch.positions).cpu());
      output = backend.attend({.qkv = floats(qkv),
                               .heads = backend.shard().heads[0],
                               .weights = {},
                               .rotation = {floats(angles.cos()), floats(angles.sin())},
                               .slots = batch.slots,
                               .pool = {pool[0], pool[1]},
                               .plan = *plan});
    });
    return output;
  }

  void check(int window) {
    const auto backend = make();
    pool = at::empty({2, 2, 200, model.head_dim}, backend->operands());
    const Tensor start = random_numbers({shared, qkv_width()});
    const Tensor first = random_numbers({first_own + 1, qkv_width()});
    const Tensor second = random_numbers({second_own + 1, qkv_width()});
    const Tensor first_expected = expected_for(at::cat({start, first}), window);
    const Tensor second_expected = expected_for(at::cat({start, second}), window);
    const std::vector<KvSpan> prefix{{40, shared}};
    expect_close(
        attend(*backend,
               {{.own = {40, 0}, .tokens = Tokens(shared)},
                {.prefix = prefix, .own = {20, 0}, .tokens = Tokens(first_own)},
                {.prefix = prefix, .own = {3, 0}, .tokens = Tokens(second_own)}},
               Phase::prefill, at::cat({start, first.slice(0, 0, -1), second.slice(0, 0, -1)}), window),
        at::cat({first_expected.slice(0, 0, -1), second_expected.slice(0, shared, -1)}));
    expect_close(attend(*backend,
                        {{.prefix = prefix, .own = {20, first_own}, .tokens = {0}},
                         {.prefix = {prefix[0], {3, second_own}}, .own = {190, 0}, .tokens = {0}}},
                        Phase::decode, at::cat({first.slice(0, -1), second.slice(0, -1)}), window),
                 at::cat({first_expected.slice(0, -1), second_expected.slice(0, -1)}));
  }

  Tensor pool;
};
INSTANTIATE_TEST_SUITE_P(, Attention, testing::ValuesIn(variants()), testing::PrintToStringParamName());

TEST_P(Attention, OverSharedAndOwnKeys) { check(0); }

// With wide vectors, a row's three queries take the way for few when alone, and the way for all among forty
// rows.
TEST_P(Attention, GivesADecodingRowOnACpuTheSameBitsInAnyBatch) {
  if (GetParam().instruction_set == 0) GTEST_SKIP() << "only the CPU's kernels promise this";
  constexpr int rows = 40;
  for (const int window : {0, 101}) {
    const auto backend = make();
    pool = at::empty({2, 2, 200, model.head_dim}, backend->operands());
    attend(*backend, {{.own = {50, 0}, .tokens = Tokens(shared)}}, Phase::prefill,
           at::randn({shared, qkv_width()}), window);
    std::vector<Sequence> sequences(rows, {.prefix = {{50, shared}}, .tokens = {0}});
    for (int row = 0; row < rows; ++row) sequences[row].own = {1 + row, 0};
    const Tensor qkv = at::randn({rows, qkv_width()});
    const Tensor together = attend(*backend, sequences, Phase::decode, qkv.clone(), window);
    const Tensor alone = attend(*backend, {sequences[7]}, Phase::decode, qkv.slice(0, 7, 8).clone(), window);
    EXPECT_TRUE(alone[0].equal(together[7])) << window;
  }
}

TEST_P(Attention, InAWindowThatIsLongerThanThePool) { check(4096); }

TEST_P(Attention, InAWindowAndWithACap) {
  check(5);
  model.score_cap = 3;
  check(5);
}

TEST_P(Attention, WithGemma4sWidestHeads) {
  if (GetParam().device.is_cuda() && GetParam().operand_type == at::kFloat)
    GTEST_SKIP() << "its threads are slow to simulate";
  model.head_dim = 512;
  model.attention_scale = 0.04;
  check(3);
}

// A GPU gives heads of this size to FlashInfer, and the others to libtorch or to our own kernel.
TEST_P(Attention, WithHeadsOfARealModelsSize) {
  model.head_dim = 64;
  model.attention_scale = 0.12;
  check(0);
  check(70);
  model.score_cap = 3;
  check(5);
}

}  // namespace

}  // namespace patchsweep::model
