#pragma once

#include <array>
#include <cstdint>

// How a quantised matrix stays in memory, whatever file it came from. The inputs of each row fall into
// groups, and each weight is a code of four or eight bits:
//
//   weight = level(code) * the group's scale + the group's offset
//
// Where a format stores no offsets, the middle integer stands for zero. CUDA kernels read this header too, so
// it includes nothing of ours.

namespace patchsweep::arch {

enum class Coding {
  int4,  // the level is the code
  int8,
  table4,  // the format lists sixteen levels
  mxfp4,   // the levels are `mxfp4_levels`, and a scale is a power of two, of which only the exponent is kept
  fp8,     // the level is the code as an E4M3 number
};

// The type in which a format's makers unpack its weights.
enum class Rounding { none, float16, bfloat16 };

using Levels = std::array<float, 16>;
inline constexpr Levels mxfp4_levels{0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6};

// Within these exponents, every weight in MXFP4 is a normal bfloat16 number.
inline constexpr int smallest_mxfp4_exponent = 2;
inline constexpr int largest_mxfp4_exponent = 252;

// In memory, a group's size is a power of two within these bounds.
inline constexpr int smallest_group = 16;
inline constexpr int widest_group = 128;

constexpr int bits_of(Coding coding) { return coding == Coding::int8 || coding == Coding::fp8 ? 8 : 4; }
constexpr int codes_per_word(Coding coding) { return 32 / bits_of(coding); }

// Of the 23 bits of a float32's fraction.
constexpr unsigned dropped_bits(Rounding rounding) {
  return rounding == Rounding::none ? 0 : rounding == Rounding::float16 ? 13 : 16;
}

struct PackedFormat {
  Coding coding = Coding::int4;
  int group_size = widest_group;
  bool has_offsets = false;
  Rounding rounding = Rounding::none;
  Levels levels{};  // of `table4` and `mxfp4`

  bool is_integer() const { return coding == Coding::int4 || coding == Coding::int8; }

  // The level that stands for zero where no offsets are stored.
  int middle() const { return is_integer() ? 1 << (bits_of(coding) - 1) : 0; }

  double bytes_per_weight() const {
    const double per_group = coding == Coding::mxfp4 ? 1 : has_offsets ? 8 : 4;
    return bits_of(coding) / 8.0 + per_group / group_size;
  }

  bool operator==(const PackedFormat&) const = default;
};

inline constexpr PackedFormat mxfp4_format{Coding::mxfp4, 32, false, Rounding::bfloat16, mxfp4_levels};

}  // namespace patchsweep::arch
