#pragma once

#include <cmath>
#include <limits>

namespace patchsweep::measure {

// (p* - p) / (1 - p) of Hase et al., from log-probabilities, so that it keeps its digits where p is near 1.
// NaN where p is 1.
inline double rewrite_score(double clean_log_probability, double patched_log_probability) {
  if (clean_log_probability >= 0) return std::numeric_limits<double>::quiet_NaN();
  if (clean_log_probability < -1) {
    return (std::exp(patched_log_probability) - std::exp(clean_log_probability)) /
           (1 - std::exp(clean_log_probability));
  }
  return 1 - std::expm1(patched_log_probability) / std::expm1(clean_log_probability);
}

}  // namespace patchsweep::measure
