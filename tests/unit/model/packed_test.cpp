#include <ATen/ops/empty.h>

#include "src/arch/random_weights.h"
#include "src/model/packed_weights.h"
#include "tests/unit/model/backends.h"

// The formats' own packages check the numbers that `dequantized` gives, in the end-to-end tests. These tests
// check every kernel against those numbers.

namespace patchsweep::model {

namespace {

using arch::Coding;
using arch::Rounding;

std::vector<arch::PackedFormat> all_formats() {
  constexpr arch::Levels levels{-1,   -0.7F, -0.5, -0.4F, -0.3F, -0.2F, -0.1F, 0,
                                0.1F, 0.15F, 0.25, 0.3F,  0.45F, 0.55F, 0.7F,  1};
  return {{Coding::int4, 128, true, Rounding::float16},
          {Coding::int4, 32, false, Rounding::bfloat16},
          {Coding::int8, 16, false},
          {Coding::int8, 32, true},
          {Coding::table4, 64, false, Rounding::none, levels},
          {Coding::fp8, 128},
          arch::mxfp4_format};
}

arch::StoredBlock projection(const char* name, int64_t outputs, int64_t inputs,
                             std::optional<int> expert = std::nullopt) {
  return {name, {outputs, inputs}, {0, outputs}, {0, inputs}, false, true, expert};
}

class PackedMatrices : public Backends {
 protected:
  void SetUp() override {
    Backends::SetUp();
    if (IsSkipped()) return;
    backend = make();
    if (!backend->takes_packed_weights()) GTEST_SKIP() << "it unpacks matrices as it loads them";
  }

  // In bfloat16, a weight is rounded once, and not first to the type of its format.
  void use(arch::PackedFormat format) {
    if (rounds()) format.rounding = Rounding::bfloat16;
    model.format_of = [format](const arch::StoredBlock&) { return format; };
  }

  static bool rounds() { return GetParam().operand_type == at::kBFloat16 || GetParam().rounds_inputs; }

  Weight load_as_packed(const arch::WeightSource& source) const {
    return load_packed(source, arch::RandomWeights(model), rounds() ? Dtype::bfloat16 : Dtype::float32,
                       *backend)
        .value();
  }

  // [blocks, outputs, inputs]
  Tensor numbers_of(const arch::WeightSource& source) const {
    const Tensor numbers =
        at::empty({std::ssize(source), source[0].rows.size, source[0].columns.size}, at::kFloat);
    for (int64_t i = 0; i < std::ssize(source); ++i)
      arch::RandomWeights(model).read(source[i], static_cast<char*>(numbers[i].data_ptr()));
    return rounds() ? numbers.to(at::kBFloat16) : numbers;
  }

  Weight load_as_plain(const arch::WeightSource& source) const {
    const Tensor numbers = numbers_of(source);
    const auto fill = [&](const Tensor& into) { into.copy_(numbers); };
    return {backend->make_matrices(numbers.size(0), numbers.size(1), numbers.size(2), numbers.scalar_type(),
                                   fill),
            numbers.size(1)};
  }

  // On a GPU, a product within a prefill takes another way than one outside it.
  Tensor product(const Tensor& x, const Weight& matrix, bool is_in_prefill = false) {
    const Tensor into = at::empty({x.size(0), matrix.outputs}, backend->floats());
    const auto multiply = [&] { backend->linear(operands(x), {.weight = matrix}, into); };
    is_in_prefill ? backend->run(no_rows, multiply) : multiply();
    return into.cpu();
  }

  std::unique_ptr<Backend> backend;
};

std::vector<Variant> all_variants() {
  std::vector<Variant> all = variants();
  std::ranges::copy(bfloat16_units(), std::back_inserter(all));
  return all;
}

INSTANTIATE_TEST_SUITE_P(, PackedMatrices, testing::ValuesIn(all_variants()),
                         testing::PrintToStringParamName());

// On a CPU, the longer matrix takes several pieces, which begin within groups.
TEST_P(PackedMatrices, GiveTheProductsOfTheirNumbers) {
  const bool is_cpu = GetParam().device.is_cpu();
  for (const arch::PackedFormat& format : all_formats()) {
    use(format);
    const arch::WeightSource source{is_cpu ? projection("a", 45, 1408) : projection("a", 19, 128)};
    const Weight packed = load_as_packed(source);
    const Weight plain = load_as_plain(source).of_expert(0);
    for (const int64_t rows : is_cpu ? std::vector{1, 2, 3, 4, 5, 8, 9, 37} : std::vector{33}) {
      const Tensor x = random_numbers({rows, source[0].columns.size});
      EXPECT_TRUE(product(x, packed, true).equal(product(x, plain, true))) << rows << " rows";
      expect_close(product(x, packed), x.mm(numbers_of(source)[0].to(at::kDouble).t()));
    }
  }
}

TEST_P(PackedMatrices, HaveRowsThatCanBeLookedUp) {
  const auto rows = no_rows.inputs.add(std::vector<int32_t>{40, no_row, 3});
  for (const arch::PackedFormat& format : all_formats()) {
    use(format);
    const arch::WeightSource source{projection("a", 41, 128)};
    const Tensor found = at::empty({3, 128}, backend->floats());
    const Weight matrix = load_as_packed(source);
    backend->run(no_rows, [&] { backend->look_up(matrix, rows, found); });
    const Tensor numbers = numbers_of(source)[0].to(at::kFloat);
    EXPECT_TRUE(found[0].cpu().equal(numbers[40]) && found[2].cpu().equal(numbers[3]));
    EXPECT_EQ(found[1].cpu().abs().max().item<float>(), 0);
  }
}

TEST_P(PackedMatrices, MayMixIntegersAndBeCutWithinAGroup) {
  const std::map<std::string, arch::PackedFormat> formats{
      {"a", {Coding::int4, 64, false}}, {"b", {Coding::int8, 32, false}}, {"c", {Coding::int4, 128, true}}};
  model.format_of = [&](const arch::StoredBlock& block) { return formats.at(block.name); };
  for (const char* second : {"b", "c"}) {
    arch::WeightSource source{projection("a", 7, 256), projection(second, 7, 256)};
    source[0].columns = source[1].columns = {21, 150};
    const Weight matrix = load_as_packed(source);
    const Tensor numbers = numbers_of(source).flatten(0, 1).to(at::kDouble);
    const Tensor x = random_numbers({2, 150});
    expect_close(product(x, matrix), x.mm(numbers.t()));
    const Tensor y = random_numbers({2, 14});
    expect_close(operands(backend->backward_product(floats(y), matrix)), y.mm(numbers));
  }
}

TEST_P(PackedMatrices, GiveTheBitsOfPlainExperts) {
  constexpr int64_t hidden = 64;
  constexpr int64_t width = 32;
  const Tensor x = operands(random_numbers({3, hidden}));
  const Routing routing = backend->route(floats(random_numbers({3, 2})), {2, 1, true});
  const auto mixed_by = [&](const Weight& in, const Weight& out) {
    const Tensor into = at::empty({3, hidden}, backend->floats());
    backend->mix_experts(x, routing, {.in = {in}, .out = {out}}, into);
    return into.cpu();
  };
  const arch::WeightSource in{projection("a", 2 * width, hidden, 0), projection("b", 2 * width, hidden, 1)};
  const arch::WeightSource out{projection("c", hidden, width, 0), projection("d", hidden, width, 1)};
  for (const arch::PackedFormat& format : {arch::mxfp4_format, all_formats()[0]}) {
    use(format);
    EXPECT_TRUE(mixed_by(load_as_packed(in), load_as_packed(out))
                    .equal(mixed_by(load_as_plain(in), load_as_plain(out))));
  }
}

}  // namespace

}  // namespace patchsweep::model
