#include "analysis/rows/answers.h"

#include <algorithm>
#include <cmath>

namespace patchsweep::analysis {

bool CellScores::add(const store::ResultRow& row) {
  const size_t answer = row.address().row % log_probabilities_.size();
  log_probabilities_[answer] = row.get(field::logprob);
  return answer + 1 == log_probabilities_.size();
}

double expectation(std::span<const double> log_probabilities, std::span<const double> values) {
  const double likeliest = std::ranges::max(log_probabilities);
  double mass = 0;
  double weighted = 0;
  for (size_t answer = 0; answer < values.size(); ++answer) {
    const double weight = std::exp(log_probabilities[answer] - likeliest);
    mass += weight;
    weighted += weight * values[answer];
  }
  return weighted / mass;
}

double mass_outside(std::span<const double> log_probabilities) {
  double mass = 0;
  for (const double log_probability : log_probabilities) mass += std::exp(log_probability);
  return std::max(0.0, 1 - mass);
}

}  // namespace patchsweep::analysis
