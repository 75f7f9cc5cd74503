#pragma once

#include <cstdint>
#include <limits>
#include <span>
#include <vector>

namespace patchsweep {

// What a statistic is where the data do not define it. Tables leave it blank.
inline constexpr double undefined = std::numeric_limits<double>::quiet_NaN();

struct Share {
  int64_t count = 0;
  int64_t total = 0;

  double value() const {
    return total == 0 ? undefined : static_cast<double>(count) / static_cast<double>(total);
  }
};

// All intervals are at 95%, and all tests two-sided.
struct Interval {
  double low = undefined;
  double high = undefined;
};

struct Estimate {
  double value = undefined;
  Interval interval;
  double p = undefined;  // against a value of 0
};

struct Summary {
  int64_t count = 0;
  double mean = undefined;
  double deviation = undefined;  // divided by count - 1
  double median = undefined;
};

Summary summarize(std::vector<double> values);

// Unlike the normal interval, it stays honest for shares near 0 and 1.
Interval wilson_interval(const Share& share);

// Student's t.
Estimate estimate_mean(const Summary& sample);

// The mean of all values, by Student's t on a cluster-robust error, with one degree of freedom fewer than
// there are clusters.
Estimate estimate_clustered_mean(const std::vector<std::vector<double>>& clusters);

// The first less the second: Newcombe's interval and Fisher's exact test.
Estimate compare_shares(const Share& first, const Share& second);

// The first less the second, by Welch's t.
Estimate compare_means(const Summary& first, const Summary& second);

// The exact test, from the two counts of pairs that disagree.
double mcnemar_p(int64_t only_first, int64_t only_second);

struct MannWhitney {
  double u = undefined;  // of the first sample
  double p = undefined;
};

// The normal approximation, corrected for ties and for continuity.
MannWhitney mann_whitney(std::span<const double> first, std::span<const double> second);

// Undefined values stay so, and do not count as tests.
std::vector<double> holm_adjusted(std::vector<double> p_values);
std::vector<double> benjamini_hochberg_adjusted(std::vector<double> p_values);

// The 97.5th percentiles of the normal distribution and of Student's t.
inline constexpr double normal_limit = 1.959963984540054;
double students_limit(double freedom);

}  // namespace patchsweep
