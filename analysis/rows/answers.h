#pragma once

#include <span>
#include <vector>

#include "analysis/rows/input.h"

namespace patchsweep::analysis {

// Gathers a scored cell's log-probabilities, since it has a row for each answer.
class CellScores {
 public:
  explicit CellScores(const store::JobRows& job) : log_probabilities_(job.record().answers.size()) {}

  // True once the row is its cell's last.
  bool add(const store::ResultRow& row);

  std::span<const double> log_probabilities() const { return log_probabilities_; }

 private:
  std::vector<double> log_probabilities_;
};

// The mean of a value for each answer, under the answers' probabilities rescaled to sum to 1.
double expectation(std::span<const double> log_probabilities, std::span<const double> values);

// The probability that goes to none of the answers.
double mass_outside(std::span<const double> log_probabilities);

}  // namespace patchsweep::analysis
