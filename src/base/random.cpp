#include "src/base/random.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

namespace patchsweep {

double uniform(const Digest& stream, int64_t sample, int64_t step) {
  const std::array counter{stream.high, stream.low, static_cast<uint64_t>(sample),
                           static_cast<uint64_t>(step)};
  // A double holds 53 bits.
  return static_cast<double>(
             hash_bytes({reinterpret_cast<const char*>(counter.data()), sizeof counter}).low >> 11U) *
         0x1p-53;
}

double normal(const Digest& stream, int64_t sample, int64_t step) {
  return std::sqrt(-2 * std::log1p(-uniform(stream, sample, 2 * step))) *
         std::cos(2 * std::numbers::pi * uniform(stream, sample, 2 * step + 1));
}

std::vector<int64_t> random_subset(const Digest& stream, int64_t size, int64_t count) {
  std::vector<std::pair<double, int64_t>> order(size);
  for (int64_t i = 0; i < size; ++i) order[i] = {uniform(stream, i, 0), i};
  std::ranges::sort(order);
  std::vector<int64_t> chosen(std::min(size, count));
  for (size_t i = 0; i < chosen.size(); ++i) chosen[i] = order[i].second;
  std::ranges::sort(chosen);
  return chosen;
}

}  // namespace patchsweep
