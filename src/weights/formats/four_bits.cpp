// bitsandbytes takes a matrix as one run of numbers, output after output, and cuts that into blocks. A block
// keeps its largest magnitude as a scale, and each number becomes the nearest of sixteen levels from -1 to 1.

#include <ATen/TensorOperators.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/tensor.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>

#include "src/io/json.h"
#include "src/weights/computed_weights.h"
#include "src/weights/formats/codes.h"
#include "src/weights/formats/formats.h"

namespace patchsweep::weights {
namespace {

using arch::Levels;
constexpr size_t level_count = Levels().size();
constexpr int64_t usual_block_size = 64;

// In rising order.
Levels levels_of(FourBits table) {
  if (table == FourBits::nf4) {
    return {-1.0F,
            -0.6961928009986877F,
            -0.5250730514526367F,
            -0.39491748809814453F,
            -0.28444138169288635F,
            -0.18477343022823334F,
            -0.09105003625154495F,
            0.0F,
            0.07958029955625534F,
            0.16093020141124725F,
            0.24611230194568634F,
            0.33791524171829224F,
            0.44070982933044434F,
            0.5626170039176941F,
            0.7229568362236023F,
            1.0F};
  }
  Levels levels{-12, -8, -6, -4, -3, -2, -0.0625F, 0, 0, 0.0625F, 2, 3, 4, 6, 8, 12};
  for (float& level : levels) level /= 12;
  return levels;
}

// A block may reach from one output into the next. A group is the longest stretch that never does.
int group_size_of(const arch::StoredBlock& block, int64_t block_size) {
  return static_cast<int>(std::gcd(block_size, block.all_inputs()));
}

// `scales` are those of the blocks from the one that holds the rows' first number, which is `first`.
void set_scales(arch::QuantizedRows& rows, const float* scales, int64_t first, int64_t block_size) {
  const int64_t group_size = rows.inputs / rows.groups;
  for (int64_t group = 0; group < std::ssize(rows.scales); ++group)
    rows.scales[group] = scales[(first % block_size + group * group_size) / block_size];
}

class RoundedWeights final : public QuantizedWeights {
 public:
  RoundedWeights(const SharedStore& store, FourBits table, Dtype dtype)
      : QuantizedWeights(store), format_(four_bit_format(table)), dtype_(dtype) {}

 private:
  static constexpr int64_t block_size = usual_block_size;

  bool computes(const arch::StoredBlock& block) const override { return block.is_projection; }

  arch::Quantization describe(const arch::StoredBlock& block) const override {
    source().check(block);
    arch::Quantization own{format_};
    own.format.group_size = group_size_of(block, block_size);
    return own;
  }

  // A block may reach into the outputs before and after the wanted ones, so those are read too.
  arch::QuantizedRows codes_of(const arch::StoredBlock& block, arch::Range outputs) const override {
    const int64_t inputs = block.all_inputs();
    const arch::Range wanted = outputs.times(inputs);
    const int64_t begin = wanted.begin / block_size * block_size;
    const int64_t end = (wanted.end() + block_size - 1) / block_size * block_size;
    const int64_t first_output = begin / inputs;
    const int64_t end_output = std::min(block.all_outputs(), (end + inputs - 1) / inputs);
    Tensor run = read_outputs(source(), block, {first_output, end_output - first_output}).view(-1);
    if (dtype_ == Dtype::bfloat16) run = run.to(at::kBFloat16).to(at::kFloat);
    run = run.slice(0, begin - first_output * inputs, end - first_output * inputs);
    // The matrix's last block may be short. Zeros do not change its scale.
    if (run.numel() < end - begin) run = at::constant_pad_nd(run, {0, end - begin - run.numel()});

    const std::span<const float> numbers(run.const_data_ptr<float>(), run.numel());
    std::vector<uint8_t> codes(numbers.size());
    std::vector<float> scales;
    for (size_t at = 0; at < numbers.size(); at += block_size)
      scales.push_back(round_block(numbers.subspan(at).first<block_size>(), &codes[at]));
    arch::QuantizedRows rows(format_, outputs.size, inputs, inputs / group_size_of(block, block_size));
    std::copy_n(&codes[wanted.begin - begin], wanted.size, rows.codes.begin());
    set_scales(rows, scales.data(), wanted.begin, block_size);
    return rows;
  }

  // Returns the block's scale. The loops have a fixed length and no branches, so that the compiler turns them
  // into vector code.
  float round_block(std::span<const float, block_size> numbers, uint8_t* codes) const {
    float scale = 0;
    for (const float number : numbers) scale = std::max(scale, std::abs(number));
    const float inverse = 1 / std::max(scale, 1e-38F);
    std::array<float, block_size> scaled{};
    std::array<int32_t, block_size> nearest{};
    for (size_t i = 0; i < block_size; ++i) scaled[i] = numbers[i] * inverse;
    for (size_t level = 1; level < level_count; ++level) {
      const float midpoint = (format_.levels[level - 1] + format_.levels[level]) / 2;
      for (size_t i = 0; i < block_size; ++i) nearest[i] += scaled[i] > midpoint ? 1 : 0;
    }
    std::ranges::copy(nearest, codes);
    // A NaN spoils the scale, so that a broken checkpoint is still noticed.
    return std::ranges::count_if(scaled, [](float number) { return std::isnan(number); }) > 0 ? NAN : scale;
  }

  arch::PackedFormat format_;
  Dtype dtype_;
};

// A packed matrix NAME holds two levels' numbers in each byte, the first in the upper half. Beside it stand
//
//   NAME.quant_map                      the sixteen levels
//   NAME.absmax                         each block's scale
//   NAME.quant_state.bitsandbytes__nf4  JSON, with the shape, the block size and the type
//
// Under double quantisation each scale is a byte too, with NAME.nested_quant_map and NAME.nested_absmax.
class FourBitWeights final : public QuantizedWeights {
 public:
  explicit FourBitWeights(const std::shared_ptr<const Checkpoint>& checkpoint)
      : QuantizedWeights(checkpoint), checkpoint_(*checkpoint) {}

 private:
  struct State {
    std::string name;
    int64_t block_size = 0;
    arch::PackedFormat format{.coding = arch::Coding::table4};
    Tensor scales;
  };

  std::optional<std::string> state_name_of(const arch::StoredBlock& block) const {
    for (const std::string& table : four_bit_names.all()) {
      std::string name = fmt::format("{}.quant_state.bitsandbytes__{}", block.name, table);
      if (checkpoint_.stored_name(name)) return name;
    }
    return std::nullopt;
  }

  bool computes(const arch::StoredBlock& block) const override {
    return block.shape.size() == 2 && state_name_of(block);
  }

  arch::Quantization describe(const arch::StoredBlock& block) const override {
    return {state_of(block).format};
  }

  const State& state_of(const arch::StoredBlock& block) const {
    if (state_.name == block.name) return state_;
    const StoredTensor& packed = checkpoint_.find(block.name);
    const std::string text = read_bytes(checkpoint_.find(state_name_of(block).value()));
    state_ = io::reading_json(fmt::format("{}: {}", packed.file.string(), block.name),
                              [&] { return read_state(block, io::parse_json(text)); });
    return state_;
  }

  static void require_fit(bool fits) {
    if (!fits)
      throw InputError("its 4-bit parts do not fit each other or config.json; get a whole copy of the model");
  }

  State read_state(const arch::StoredBlock& block, const io::Json& json) const {
    static const std::map<std::string, arch::Rounding> types{{"float32", arch::Rounding::none},
                                                             {"float16", arch::Rounding::float16},
                                                             {"bfloat16", arch::Rounding::bfloat16}};
    const int64_t count = block.all_outputs() * block.all_inputs();
    const auto type = types.find(json.at("dtype"));
    const Tensor levels = read_tensor(checkpoint_.find(block.name + ".quant_map"));
    State state{.name = block.name, .block_size = json.at("blocksize")};
    require_fit(type != types.end() && state.block_size > 0 && levels.numel() == level_count);
    require_fit(json.at("shape") == io::Json{block.all_outputs(), block.all_inputs()});
    require_fit(checkpoint_.find(block.name).bytes >= (count + 1) / 2);
    state.format.rounding = type->second;
    state.format.group_size = group_size_of(block, state.block_size);
    std::copy_n(levels.const_data_ptr<float>(), level_count, state.format.levels.begin());
    state.scales = json.contains("nested_offset")
                       ? read_nested_scales(block.name, json)
                       : read_tensor(checkpoint_.find(block.name + ".absmax")).reshape(-1);
    require_fit(state.scales.numel() == (count - 1) / state.block_size + 1);
    return state;
  }

  Tensor read_nested_scales(const std::string& name, const io::Json& json) const {
    constexpr int64_t byte_values = 256;
    const StoredTensor& bytes = checkpoint_.find(name + ".absmax");
    const Tensor levels = read_tensor(checkpoint_.find(name + ".nested_quant_map")).reshape(-1);
    const Tensor scales = read_tensor(checkpoint_.find(name + ".nested_absmax")).reshape(-1);
    const int64_t block_size = json.at("nested_blocksize");
    require_fit(levels.numel() == byte_values && block_size > 0 && bytes.bytes > 0);
    require_fit(scales.numel() == (bytes.bytes - 1) / block_size + 1);
    const Tensor blocks = at::arange(bytes.bytes, at::kLong).floor_divide(block_size);
    const Tensor codes = at::tensor(read_byte_range(bytes, {0, bytes.bytes})).to(at::kLong);
    return levels.index_select(0, codes) * scales.index_select(0, blocks) +
           json.at("nested_offset").get<double>();
  }

  arch::QuantizedRows codes_of(const arch::StoredBlock& block, arch::Range outputs) const override {
    const State& state = state_of(block);
    const int64_t inputs = block.all_inputs();
    const arch::Range wanted = outputs.times(inputs);
    const int64_t first_byte = wanted.begin / 2;
    const std::vector<uint8_t> bytes =
        read_byte_range(checkpoint_.find(block.name), {first_byte, (wanted.end() + 1) / 2 - first_byte});
    arch::QuantizedRows rows(state.format, outputs.size, inputs, inputs / state.format.group_size);
    std::copy_n(&split_nibbles(bytes, Nibble::upper)[wanted.begin % 2], wanted.size, rows.codes.begin());
    set_scales(rows, state.scales.const_data_ptr<float>() + wanted.begin / state.block_size, wanted.begin,
               state.block_size);
    return rows;
  }

  const Checkpoint& checkpoint_;
  mutable State state_;  // of the matrix that was read last
};

}  // namespace

arch::PackedFormat four_bit_format(FourBits table) {
  return {.coding = arch::Coding::table4, .group_size = usual_block_size, .levels = levels_of(table)};
}

SharedStore with_four_bits(const std::shared_ptr<const Checkpoint>& checkpoint) {
  return std::make_shared<FourBitWeights>(checkpoint);
}

SharedStore rounded_to_four_bits(const SharedStore& store, FourBits table, Dtype dtype) {
  return std::make_shared<RoundedWeights>(store, table, dtype);
}

}  // namespace patchsweep::weights
