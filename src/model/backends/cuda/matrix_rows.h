#pragma once

#include "src/arch/packing.h"
#include "src/model/backends/cuda/packs.h"

// The ways in which a matrix may lie in memory, as a kernel reads it. Each gives
//
//   after(numbers)   the place so many numbers further on, which is the start of a row
//
// and a place gives
//
//   at(i)            the row's number i
//   eight_from(i)    eight of them as bfloat16, where i is a multiple of eight

namespace patchsweep::model::cuda {

// Two neighbouring bfloat16 numbers.
using Pair = uint32_t;
using EightNumbers = Pack<Pair, 4>;

template <class Number>
struct PlainRows {
  const Number* numbers;

  PATCHSWEEP_ON_DEVICE PlainRows after(int64_t count) const { return {numbers + count}; }
  PATCHSWEEP_ON_DEVICE float at(int i) const { return widen(numbers[i]); }
  PATCHSWEEP_ON_DEVICE EightNumbers eight_from(int i) const {
    return pack_at<const EightNumbers>(numbers + i);
  }
};

// A quantised matrix, as packing.h describes it. All threads take the same branches.
struct PackedRows {
  const uint32_t* words;
  const void* scales;
  const float* offsets;  // may be null
  const float* levels;   // of a table
  arch::Coding coding;
  unsigned code_bits;
  unsigned group_bits;  // a group has 2 to this power of inputs
  unsigned dropped_bits;
  float middle;

  // The eight weights from a multiple of eight on, before they are rounded.
  PATCHSWEEP_ON_DEVICE Pack<float, 8> exact_from(uint64_t first) const {
    const uint64_t group = first >> group_bits;
    const float scale = coding == arch::Coding::mxfp4
                            ? float_with_bits(uint32_t{static_cast<const uint8_t*>(scales)[group]} << 23U)
                            : static_cast<const float*>(scales)[group];
    const float offset = offsets == nullptr ? -middle * scale : offsets[group];
    Pack<float, 8> eight = code_bits == 4 ? levels_of(words[first / 8])
                                          : levels_of(pack_at<const Pack<uint32_t, 2>>(words + first / 4));
    PATCHSWEEP_UNROLL
    for (float& number : eight.numbers) number = fmaf(number, scale, offset);
    return eight;
  }

  // Of eight codes of four bits.
  PATCHSWEEP_ON_DEVICE Pack<float, 8> levels_of(uint32_t codes) const {
    Pack<float, 8> eight{};
    PATCHSWEEP_UNROLL
    for (int i = 0; i < 8; ++i, codes >>= 4U) {
      // A code of MXFP4 is a sign, two bits of an exponent and one of a fraction. In those places of a
      // float32, they make its level times 2^-126, for the subnormal 0.5 too.
      eight[i] = coding == arch::Coding::int4 ? static_cast<float>(codes & 15U)
                 : coding == arch::Coding::mxfp4
                     ? float_with_bits((codes & 8U) << 28U | (codes & 7U) << 22U) * 0x1p126F
                     : levels[codes & 15U];
    }
    return eight;
  }

  // Of eight codes of eight bits. An E4M3 number is widened in the same way.
  PATCHSWEEP_ON_DEVICE Pack<float, 8> levels_of(Pack<uint32_t, 2> two_words) const {
    Pack<float, 8> eight{};
    PATCHSWEEP_UNROLL
    for (int i = 0; i < 8; ++i) {
      const uint32_t code = two_words[i / 4] >> (8U * (i % 4U)) & 255U;
      eight[i] = coding == arch::Coding::int8
                     ? static_cast<float>(code)
                     : float_with_bits((code & 128U) << 24U | (code & 127U) << 20U) * 0x1p120F;
    }
    return eight;
  }

  // To the nearest, and a tie to the even one.
  PATCHSWEEP_ON_DEVICE float rounded(float number) const {
    if (dropped_bits == 0 || number != number) return number;
    const uint32_t bits = bits_of(number);
    const uint32_t raised = bits + (1U << (dropped_bits - 1)) - 1 + (bits >> dropped_bits & 1U);
    return float_with_bits(raised >> dropped_bits << dropped_bits);
  }

  struct Place {
    const PackedRows* matrix;
    int64_t first;

    PATCHSWEEP_ON_DEVICE float at(int i) const {
      const Pack<float, 8> eight = matrix->exact_from(first + i / 8 * 8);
      // An index that varies would move the eight out of their registers.
      float number = 0;
      PATCHSWEEP_UNROLL
      for (int j = 0; j < 8; ++j) number = j == i % 8 ? eight[j] : number;
      return matrix->rounded(number);
    }

    PATCHSWEEP_ON_DEVICE EightNumbers eight_from(int i) const {
      const Pack<float, 8> exact = matrix->exact_from(first + i);
      EightNumbers eight{};
      PATCHSWEEP_UNROLL
      for (int pair = 0; pair < 4; ++pair) eight[pair] = pair_of(exact[2 * pair], exact[2 * pair + 1]);
      return eight;
    }
  };

  PATCHSWEEP_ON_DEVICE Place after(int64_t count) const { return {this, count}; }
};

}  // namespace patchsweep::model::cuda
