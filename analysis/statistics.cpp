#include "analysis/statistics.h"

#include <cmath>

namespace patchsweep {

Interval wilson_interval(const Share& share) {
  constexpr double z = 1.959963984540054;  // the normal distribution's 97.5th percentile
  const auto total = static_cast<double>(share.total);
  const double p = share.value();
  const double shrink = 1 + z * z / total;
  const double centre = (p + z * z / (2 * total)) / shrink;
  const double half = z * std::sqrt(p * (1 - p) / total + z * z / (4 * total * total)) / shrink;
  return {share.count == 0 ? 0 : centre - half, share.count == share.total ? 1 : centre + half};
}

}  // namespace patchsweep
