#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <unordered_set>
#include <vector>

#include "src/base/hash.h"
#include "src/core/grid_point.h"

namespace patchsweep::measure {

struct Mean {
  double sum = 0;
  int64_t count = 0;

  void add(double value) {
    sum += value;
    ++count;
  }
  double value() const { return sum / static_cast<double>(count); }
};

// Identical cells hold the same outcomes, so a statistic takes each once, however many items have it.
class CountedOnce {
 public:
  // `parts` name the statistic's group, the cell and the outcome within the cell.
  template <class... Parts>
  bool is_new(const Parts&... parts) {
    return seen_.insert(Hasher().add(parts...).digest().low).second;
  }

 private:
  std::unordered_set<uint64_t> seen_;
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
