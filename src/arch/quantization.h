#pragma once

#include <optional>
#include <span>
#include <vector>

#include "src/arch/packing.h"
#include "src/arch/shard.h"

// Quantised matrices on their way from a file to memory. packing.h says what their numbers mean.

namespace patchsweep::arch {

// How a file has quantised one matrix. Its groups may have any size.
struct Quantization {
  PackedFormat format;
  std::vector<int32_t> groups;  // of each input; empty if the groups follow one another

  int64_t group_of(int64_t input) const { return groups.empty() ? input / format.group_size : groups[input]; }
  bool operator==(const Quantization&) const = default;
};

// Some rows of such a matrix, with all their inputs.
struct QuantizedRows {
  int64_t inputs = 0;
  int64_t groups = 0;
  std::vector<uint8_t> codes;  // [rows, inputs]
  std::vector<float> scales;   // [rows, groups]
  std::vector<float> offsets;  // likewise, if the format has them

  QuantizedRows(const PackedFormat& format, int64_t rows, int64_t all_inputs, int64_t all_groups)
      : inputs(all_inputs),
        groups(all_groups),
        codes(rows * inputs),
        scales(rows * groups),
        offsets(format.has_offsets ? rows * groups : 0) {}

  int64_t rows() const { return std::ssize(codes) / inputs; }
};

// The rows' weights as [rows, inputs], rounded as the format says.
std::vector<float> dequantized(const Quantization& quantization, const QuantizedRows& rows);

// A format in memory that holds the weights of all of these exactly, if there is one.
std::optional<PackedFormat> common_format(std::span<const PackedFormat> formats);

// The order in which a packed matrix keeps some of its inputs, so that each of its groups lies within one
// group of the file. GPTQ may scatter a group over the inputs, and a rank's part may begin or end within a
// group.
struct InputOrder {
  int group_size = widest_group;
  std::vector<int32_t> inputs;  // counted from the part's first; `padding` fills up a group

  static constexpr int32_t padding = -1;

  bool is_plain() const;
};

// One order for matrices that multiply the same rows. It is unset if the padding would outweigh the gain.
std::optional<InputOrder> order_inputs(std::span<const Quantization> matrices, Range inputs);

}  // namespace patchsweep::arch
