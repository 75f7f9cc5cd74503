#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "src/core/grid_point.h"

namespace patchsweep::measure {

struct Mean {
  double sum = 0;
  int64_t count = 0;

  void add(double value) {
    sum += value;
    ++count;
  }
  void add(const Mean& other) {
    sum += other.sum;
    count += other.count;
  }
  double value() const { return sum / static_cast<double>(count); }
};

// Keeps the candidate with the highest merit, and of equals the first.
template <class Candidate>
class Best {
 public:
  void offer(Candidate candidate, double merit) {
    if (best_ && !(merit > merit_)) return;
    best_ = std::move(candidate);
    merit_ = merit;
  }

  const std::optional<Candidate>& get() const { return best_; }
  double merit() const { return merit_; }

 private:
  std::optional<Candidate> best_;
  double merit_ = 0;
};

using Ranking = std::map<GridPoint, Mean>;

// The highest mean; of equals, the lowest point.
inline Best<GridPoint> top_of(const Ranking& ranking) {
  Best<GridPoint> top;
  for (const auto& [point, mean] : ranking) top.offer(point, mean.value());
  return top;
}

}  // namespace patchsweep::measure
