#include "src/arch/quantization.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>
#include <numeric>

#include "src/base/rounding.h"

namespace patchsweep::arch {
namespace {

// A sign, four bits of an exponent whose bias is 7, and three of a fraction.
float e4m3_number(unsigned code) {
  const auto exponent = static_cast<int>(code >> 3U & 15U);
  const auto fraction = static_cast<float>(code & 7U);
  const float size = exponent == 0 ? std::ldexp(fraction, -9) : std::ldexp(8 + fraction, exponent - 10);
  return code >= 128 ? -size : size;
}

std::array<float, 256> all_levels(const PackedFormat& format) {
  std::array<float, 256> levels{};
  if (format.is_integer()) {
    std::iota(levels.begin(), levels.end(), format.has_offsets ? 0 : -format.middle());
  } else if (format.coding == Coding::fp8) {
    for (unsigned code = 0; code < levels.size(); ++code) levels[code] = e4m3_number(code);
  } else {
    std::ranges::copy(format.levels, levels.begin());
  }
  return levels;
}

// To the nearest, and a tie to the even one.
float rounded(float number, Rounding rounding) {
  if (rounding == Rounding::none || std::isnan(number)) return number;
  const unsigned dropped = dropped_bits(rounding);
  const auto bits = std::bit_cast<uint32_t>(number);
  const uint32_t raised = bits + (1U << (dropped - 1)) - 1 + (bits >> dropped & 1U);
  return std::bit_cast<float>(raised >> dropped << dropped);
}

// The inputs that share a group in every one of the matrices.
std::vector<std::vector<int32_t>> sets_of_inputs(std::span<const Quantization> matrices, Range inputs) {
  std::vector<std::vector<int32_t>> sets;
  std::map<std::vector<int64_t>, size_t> set_of_groups;
  std::vector<int64_t> groups(matrices.size());
  for (int32_t input = 0; input < inputs.size; ++input) {
    for (size_t i = 0; i < matrices.size(); ++i) groups[i] = matrices[i].group_of(inputs.begin + input);
    const auto [set, is_new] = set_of_groups.try_emplace(groups, sets.size());
    if (is_new) sets.emplace_back();
    sets[set->second].push_back(input);
  }
  return sets;
}

}  // namespace

std::vector<float> dequantized(const Quantization& quantization, const QuantizedRows& rows) {
  const PackedFormat& format = quantization.format;
  const std::array<float, 256> levels = all_levels(format);
  std::vector<int64_t> groups(rows.inputs);
  for (int64_t input = 0; input < rows.inputs; ++input) groups[input] = quantization.group_of(input);
  std::vector<float> weights(rows.codes.size());
  for (int64_t row = 0; row < rows.rows(); ++row) {
    for (int64_t input = 0; input < rows.inputs; ++input) {
      const int64_t place = row * rows.inputs + input;
      const int64_t group = row * rows.groups + groups[input];
      // A double holds the product exactly, so the sum is rounded once, as the kernels round it.
      const double weight = double{levels[rows.codes[place]]} * rows.scales[group] +
                            (format.has_offsets ? rows.offsets[group] : 0);
      weights[place] = rounded(static_cast<float>(weight), format.rounding);
    }
  }
  return weights;
}

std::optional<PackedFormat> common_format(std::span<const PackedFormat> formats) {
  PackedFormat common = formats.front();
  common.group_size = widest_group;
  for (const PackedFormat& own : formats) {
    const bool has_like_codes = own.coding == common.coding || (own.is_integer() && common.is_integer());
    if (!has_like_codes || own.levels != common.levels || own.rounding != common.rounding)
      return std::nullopt;
    if (own.coding == Coding::int8) common.coding = Coding::int8;
    common.has_offsets = common.has_offsets || own.has_offsets;
    while (common.group_size > own.group_size) common.group_size /= 2;
  }
  if (common.group_size < smallest_group) return std::nullopt;
  return common;
}

bool InputOrder::is_plain() const {
  for (int32_t place = 0; place < std::ssize(inputs); ++place) {
    if (inputs[place] != place) return false;
  }
  return true;
}

std::optional<InputOrder> order_inputs(std::span<const Quantization> matrices, Range inputs) {
  const std::vector<std::vector<int32_t>> sets = sets_of_inputs(matrices, inputs);
  const auto padded_inputs = [&](int group_size) {
    int64_t count = 0;
    for (const std::vector<int32_t>& set : sets) count += round_up(std::ssize(set), group_size);
    return count;
  };
  InputOrder order;
  while (padded_inputs(order.group_size) > padded_inputs(smallest_group)) order.group_size /= 2;
  if (padded_inputs(order.group_size) > 2 * inputs.size) return std::nullopt;
  for (const std::vector<int32_t>& set : sets) {
    order.inputs.insert(order.inputs.end(), set.begin(), set.end());
    order.inputs.resize(round_up(std::ssize(order.inputs), order.group_size), InputOrder::padding);
  }
  return order;
}

}  // namespace patchsweep::arch
