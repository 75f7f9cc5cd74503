#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

namespace patchsweep {

// How many parts of this size it takes to hold the count.
constexpr int64_t parts_of(int64_t count, int64_t part_size) { return (count + part_size - 1) / part_size; }

constexpr int64_t round_up(int64_t count, int64_t step) { return parts_of(count, step) * step; }

// Adds at most an eighth, or `least_step`, so that counts of like size become the same.
constexpr int64_t round_up_coarsely(int64_t count, int64_t least_step = 1) {
  return round_up(count, std::max(least_step, static_cast<int64_t>(std::bit_floor<uint64_t>(count)) / 8));
}

}  // namespace patchsweep
