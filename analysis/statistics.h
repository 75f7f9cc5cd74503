#pragma once

#include <cstdint>

namespace patchsweep {

struct Share {
  int64_t count = 0;
  int64_t total = 0;  // above zero

  double value() const { return static_cast<double>(count) / static_cast<double>(total); }
};

struct Interval {
  double low;
  double high;
};

// 95%. Unlike the normal interval, it stays honest for shares near 0 and 1.
Interval wilson_interval(const Share& share);

}  // namespace patchsweep
