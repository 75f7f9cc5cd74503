#pragma once

#include <cstdint>
#include <vector>

#include "src/base/hash.h"

namespace patchsweep {

// A uniform number in [0, 1). It has no state, so no rank, batch or resume can change it.
double uniform(const Digest& stream, int64_t sample, int64_t step);

// Likewise, from the standard normal distribution.
double normal(const Digest& stream, int64_t sample, int64_t step);

// The first `count` of a random order of 0 to size - 1, sorted. A larger count keeps a smaller one's choices.
std::vector<int64_t> random_subset(const Digest& stream, int64_t size, int64_t count);

}  // namespace patchsweep
