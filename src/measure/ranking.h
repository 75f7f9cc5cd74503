#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <unordered_set>
#include <vector>

#include "src/base/hash.h"

namespace patchsweep {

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

// A cell of a grid, apart from its item. The order of the members is the order in which ties are broken.
struct GridPoint {
  std::vector<int> layers;
  double scale = 1;
  int window = 0;
  std::vector<int> tokens;  // empty where the token is already chosen
  int patch = 0;

  auto operator<=>(const GridPoint&) const = default;
};

using Ranking = std::map<GridPoint, Mean>;

// The highest mean; of equals, the lowest point. Null for an empty ranking.
inline const Ranking::value_type* top_of(const Ranking& ranking) {
  const Ranking::value_type* top = nullptr;
  for (const auto& entry : ranking) {
    if (top == nullptr || entry.second.value() > top->second.value()) top = &entry;
  }
  return top;
}

}  // namespace patchsweep
