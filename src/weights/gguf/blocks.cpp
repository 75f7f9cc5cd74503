#include "src/weights/gguf/blocks.h"

#include <c10/util/Half.h>

#include <algorithm>
#include <cstring>
#include <map>

#include "src/weights/formats/formats.h"

namespace patchsweep::weights {
namespace {

using arch::Coding;

float half_at(const uint8_t* bytes) {
  uint16_t bits = 0;
  std::memcpy(&bits, bytes, sizeof bits);
  return c10::Half(bits, c10::Half::from_bits());
}

// ggml cuts a block's codes into fields of a few bits, and stores each field in runs of bytes. A run holds
// the field of as many codes as it has bytes in its lowest bits, that of the next as many above them, and so
// on. This adds such a field to the codes, `place` bits up.
template <unsigned Bits, int RunBytes>
void add_field(const uint8_t* bytes, int count, unsigned place, uint8_t* codes) {
  for (const uint8_t* const end = codes + count; codes != end; bytes += RunBytes) {
    for (unsigned shift = 0; shift < 8; shift += Bits, codes += RunBytes) {
      for (int i = 0; i < RunBytes; ++i)
        codes[i] += static_cast<uint8_t>((bytes[i] >> shift & ((1U << Bits) - 1)) << place);
    }
  }
}

// Codes of fewer bits are raised, so that the middle of four or eight bits stands for zero.
void raise_codes(uint8_t* codes, int count, int by) {
  for (int i = 0; i < count; ++i) codes[i] += by;
}

// A scale, perhaps an offset, perhaps 32 fifth bits, and then 32 codes of four bits.
template <bool HasOffset, bool HasFifthBit>
void split_small_block(const uint8_t* block, const BlockParts& into) {
  *into.scales = half_at(block);
  if (HasOffset) *into.offsets = half_at(block + 2);
  const uint8_t* const fifth_bits = block + (HasOffset ? 4 : 2);
  if (HasFifthBit) add_field<1, 1>(fifth_bits, 32, 4, into.codes);
  add_field<4, 16>(fifth_bits + (HasFifthBit ? 4 : 0), 32, 0, into.codes);
  if (HasFifthBit && !HasOffset) raise_codes(into.codes, 32, 128 - 16);
}

void split_q8_0(const uint8_t* block, const BlockParts& into) {
  *into.scales = half_at(block);
  std::copy_n(block + 2, 32, into.codes);
  raise_codes(into.codes, 32, 128);
}

void split_mxfp4(const uint8_t* block, const BlockParts& into) {
  *into.scales = mxfp4_scale(block[0], "a matrix in MXFP4");
  add_field<4, 16>(block + 1, 32, 0, into.codes);
}

// In the K types, a block has 256 weights, and the scales of its groups are small integers times a scale of
// its own.
void split_q2_k(const uint8_t* block, const BlockParts& into) {
  for (int group = 0; group < 16; ++group) {
    into.scales[group] = half_at(block + 80) * static_cast<float>(block[group] & 15U);
    into.offsets[group] = -half_at(block + 82) * static_cast<float>(block[group] >> 4U);
  }
  add_field<2, 32>(block + 16, 256, 0, into.codes);
}

void split_q3_k(const uint8_t* block, const BlockParts& into) {
  std::array<uint8_t, 16> scales{};
  add_field<4, 8>(block + 96, 16, 0, scales.data());
  add_field<2, 4>(block + 104, 16, 4, scales.data());
  for (int group = 0; group < 16; ++group)
    into.scales[group] = half_at(block + 108) * static_cast<float>(scales[group] - 32);
  add_field<1, 32>(block, 256, 2, into.codes);
  add_field<2, 32>(block + 32, 256, 0, into.codes);
  raise_codes(into.codes, 256, 8 - 4);
}

// Each group's scale and minimum have six bits. Those of the first four groups fill a byte each, but for its
// top two bits, which belong to the last four groups.
template <bool HasFifthBit>
void split_q4_k_or_q5_k(const uint8_t* block, const BlockParts& into) {
  const uint8_t* const packed = block + 4;
  for (int group = 0; group < 8; ++group) {
    const auto six_bits = [&](int first_byte, unsigned shift) {
      const unsigned own = packed[first_byte + group % 4];
      return static_cast<float>(group < 4 ? own & 63U
                                          : (packed[4 + group] >> shift & 15U) | (own >> 6U) << 4U);
    };
    into.scales[group] = half_at(block) * six_bits(0, 0);
    into.offsets[group] = -half_at(block + 2) * six_bits(4, 4);
  }
  if (HasFifthBit) add_field<1, 32>(block + 16, 256, 4, into.codes);
  add_field<4, 32>(block + (HasFifthBit ? 48 : 16), 256, 0, into.codes);
}

void split_q6_k(const uint8_t* block, const BlockParts& into) {
  for (int group = 0; group < 16; ++group)
    into.scales[group] = half_at(block + 208) * static_cast<float>(static_cast<int8_t>(block[192 + group]));
  add_field<4, 64>(block, 256, 0, into.codes);
  add_field<2, 32>(block + 128, 256, 4, into.codes);
  raise_codes(into.codes, 256, 128 - 32);
}

// llama.cpp falls back to this type where a row is no whole number of the blocks of Q2_K or Q3_K. Its levels
// are not evenly spaced.
constexpr arch::Levels iq4_levels{-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113};

GgmlType quantized(const char* name, int64_t size, int64_t bytes, const arch::PackedFormat& format,
                   decltype(GgmlType::split) split) {
  return {.name = name,
          .block_size = size,
          .block_bytes = bytes,
          .plain = arch::type_rounded_to(format.rounding),
          .format = format,
          .split = split};
}

}  // namespace

const GgmlType& ggml_type(uint32_t number) {
  static const std::map<uint32_t, GgmlType> known{
      {0, {"F32", 1, 4}},
      {1, {"F16", 1, 2, arch::StoredType::float16}},
      {30, {"BF16", 1, 2, arch::StoredType::bfloat16}},
      {2, quantized("Q4_0", 32, 18, {Coding::int4, 32}, split_small_block<false, false>)},
      {3, quantized("Q4_1", 32, 20, {Coding::int4, 32, true}, split_small_block<true, false>)},
      {6, quantized("Q5_0", 32, 22, {Coding::int8, 32}, split_small_block<false, true>)},
      {7, quantized("Q5_1", 32, 24, {Coding::int8, 32, true}, split_small_block<true, true>)},
      {8, quantized("Q8_0", 32, 34, {Coding::int8, 32}, split_q8_0)},
      {10, quantized("Q2_K", 256, 84, {Coding::int4, 16, true}, split_q2_k)},
      {11, quantized("Q3_K", 256, 110, {Coding::int4, 16}, split_q3_k)},
      {12, quantized("Q4_K", 256, 144, {Coding::int4, 32, true}, split_q4_k_or_q5_k<false>)},
      {13, quantized("Q5_K", 256, 176, {Coding::int8, 32, true}, split_q4_k_or_q5_k<true>)},
      {14, quantized("Q6_K", 256, 210, {Coding::int8, 16}, split_q6_k)},
      {20, quantized("IQ4_NL", 32, 18, {.coding = Coding::table4, .group_size = 32, .levels = iq4_levels},
                     split_small_block<false, false>)},
      {39, quantized("MXFP4", 32, 17, arch::mxfp4_format, split_mxfp4)}};
  if (known.contains(number)) return known.at(number);
  static const std::map<uint32_t, const char*> others{
      {16, "IQ2_XXS"}, {17, "IQ2_XS"}, {18, "IQ3_XXS"}, {19, "IQ1_S"}, {21, "IQ3_S"}, {22, "IQ2_S"},
      {23, "IQ4_XS"},  {29, "IQ1_M"},  {34, "TQ1_0"},   {35, "TQ2_0"}, {40, "NVFP4"}};
  throw InputError(
      "the type {} is not read; use a file in Q8_0, Q4_0 or a K type such as Q4_K_M, or serve this one and "
      "use a chat API",
      others.contains(number) ? others.at(number) : std::to_string(number));
}

}  // namespace patchsweep::weights
