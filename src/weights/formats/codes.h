#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace patchsweep::weights {

enum class Nibble { lower, upper };

// A byte for each code of four bits. `first` says where in its byte the first of two codes lies.
std::vector<uint8_t> split_nibbles(std::span<const uint8_t> bytes, Nibble first);

// A byte for each code of so many bits. The codes follow one another from the lowest bit on, without gaps.
std::vector<uint8_t> split_codes(std::span<const uint8_t> bytes, int bits);

}  // namespace patchsweep::weights
