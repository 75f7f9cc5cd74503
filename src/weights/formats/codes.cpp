#include "src/weights/formats/codes.h"

namespace patchsweep::weights {

std::vector<uint8_t> split_nibbles(std::span<const uint8_t> bytes, Nibble first) {
  std::vector<uint8_t> codes(2 * bytes.size());
  uint8_t* const into = codes.data();
  const unsigned shift = first == Nibble::upper ? 4 : 0;
  for (size_t i = 0; i < bytes.size(); ++i) {
    const unsigned byte = bytes[i];
    into[2 * i] = byte >> shift & 15U;
    into[2 * i + 1] = byte >> (4 - shift) & 15U;
  }
  return codes;
}

std::vector<uint8_t> split_codes(std::span<const uint8_t> bytes, int bits) {
  if (bits == 4) return split_nibbles(bytes, Nibble::lower);
  if (bits == 8) return {bytes.begin(), bytes.end()};
  std::vector<uint8_t> codes(8 * bytes.size() / bits);
  for (size_t i = 0; i < codes.size(); ++i) {
    const size_t byte = i * bits / 8;
    const unsigned two_bytes = bytes[byte] | (byte + 1 < bytes.size() ? unsigned{bytes[byte + 1]} << 8U : 0U);
    codes[i] = two_bytes >> (i * bits % 8) & ((1U << bits) - 1);
  }
  return codes;
}

}  // namespace patchsweep::weights
