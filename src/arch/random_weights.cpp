#include "src/arch/random_weights.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <numeric>

#include "src/base/random.h"
#include "src/base/rounding.h"

namespace patchsweep::arch {

namespace {

// Each row is a window on one run of noise, so many numbers after the row before. That is as good for a check
// as independent numbers, and takes no longer than copying them.
constexpr int64_t row_shift = 7;

// The root mean square of the levels of random codes, roughly.
double spread_of(const PackedFormat& format) {
  if (format.is_integer()) return 0.58 * format.middle();
  if (format.coding == Coding::fp8) return 0.45;
  const double squares =
      std::inner_product(format.levels.begin(), format.levels.end(), format.levels.begin(), 0.0);
  return std::sqrt(squares / static_cast<double>(format.levels.size()));
}

}  // namespace

std::span<const float> RandomWeights::noise_of(const std::string& name, Range rows, Range columns) const {
  constexpr int64_t name_shifts = 1 << 14;
  const int64_t first =
      static_cast<int64_t>(hash_bytes(name).low % name_shifts) + rows.begin * row_shift + columns.begin;
  const int64_t count = rows.size * row_shift + columns.size;
  while (std::ssize(noise_) < first + count)
    noise_.push_back(static_cast<float>(uniform({}, std::ssize(noise_), 0) - 0.5));
  return std::span(noise_).subspan(first, count);
}

std::optional<Quantization> RandomWeights::quantization_of(const StoredBlock& block) const {
  const std::optional<PackedFormat> format = format_of_ ? format_of_(block) : std::nullopt;
  if (!format) return std::nullopt;
  return Quantization{*format};
}

QuantizedRows RandomWeights::read_codes(const StoredBlock& block, Range outputs) const {
  const PackedFormat format = format_of_(block).value();
  const int64_t inputs = block.all_inputs();
  const std::span<const float> noise = noise_of(block.name, outputs, {0, inputs});
  // The top bit of an exponent stays clear, so that no code of FP8 is a NaN.
  const unsigned mask = format.coding == Coding::fp8 ? 0xBF : (1U << bits_of(format.coding)) - 1;
  std::vector<uint8_t> codes(noise.size());
  std::ranges::transform(noise, codes.begin(),
                         [&](float number) { return static_cast<unsigned>((number + 0.5F) * 256) & mask; });

  const auto scale =
      static_cast<float>(std::exp2(-std::round(std::log2(spread_of(format) * std::sqrt(inputs)))));
  QuantizedRows rows(format, outputs.size, inputs, parts_of(inputs, format.group_size));
  for (int64_t row = 0; row < outputs.size; ++row) {
    std::memcpy(&rows.codes[row * inputs], &codes[row * row_shift], inputs);
    for (int64_t group = 0; group < rows.groups; ++group) {
      const float change = noise[row * row_shift + group];
      const float own = scale * (format.coding != Coding::mxfp4 ? 1 + change / 2 : change > 0 ? 1 : 0.5F);
      rows.scales[row * rows.groups + group] = own;
      if (format.has_offsets)
        rows.offsets[row * rows.groups + group] = own * (change + 0.5F - static_cast<float>(format.middle()));
    }
  }
  return rows;
}

void RandomWeights::read_unpacked(const StoredBlock& block, const Quantization& quantization,
                                  float* into) const {
  const Range outputs = block.outputs();
  const Range inputs = block.inputs();
  const std::vector<float> weights = dequantized(quantization, read_codes(block, outputs));
  for (int64_t output = 0; output < outputs.size; ++output) {
    for (int64_t input = 0; input < inputs.size; ++input)
      into[block.transposed ? input * outputs.size + output : output * inputs.size + input] =
          weights[output * block.all_inputs() + inputs.begin + input];
  }
}

StoredType RandomWeights::check(const StoredBlock& block) const {
  return is_bfloat16_ && !quantization_of(block) ? StoredType::bfloat16 : StoredType::float32;
}

void RandomWeights::read(const StoredBlock& block, char* into) const {
  if (const auto quantization = quantization_of(block))
    return read_unpacked(block, *quantization, reinterpret_cast<float*>(into));
  const std::span<const float> noise = noise_of(block.name, block.rows, block.columns);
  const int64_t count = std::ssize(noise);
  const bool is_vector = block.shape.size() != 2;
  // A recurrent state must decay slowly, or its earlier tokens would not matter.
  const float centre = block.name.ends_with("A_log") ? -3.0F : block.shape.size() == 1 ? 1 : 0;
  const float spread = is_vector ? 1 : std::sqrt(12 / static_cast<float>(block.all_inputs()));
  const int64_t element = bytes_of(check(block));
  std::vector<char> stored(count * element);
  for (int64_t i = 0; i < count; ++i) {
    const auto bits = std::bit_cast<uint32_t>(centre + spread * noise[i]);
    const auto upper_half = static_cast<uint16_t>(bits >> 16U);
    if (is_bfloat16_) {
      std::memcpy(&stored[i * element], &upper_half, sizeof upper_half);
    } else {
      std::memcpy(&stored[i * element], &bits, sizeof bits);
    }
  }
  const int64_t row_bytes = block.columns.size * element;
  for (int64_t row = 0; row < block.rows.size; ++row)
    std::memcpy(into + row * row_bytes, &stored[row * row_shift * element], row_bytes);
}

}  // namespace patchsweep::arch
