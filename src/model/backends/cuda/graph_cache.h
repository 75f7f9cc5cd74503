#pragma once

#include <map>
#include <set>
#include <vector>

#include "src/model/backends/cuda/runtime.h"

namespace patchsweep::model::cuda {

// CUDA graphs of decode steps, by their shape. A replay is one launch in place of hundreds, and the graphs
// last from unit to unit.
class GraphCache {
 public:
  GraphCache();

  // Does the work, by calling it or by replaying what it did for this shape before.
  void run(const std::vector<int64_t>& shape, const std::function<void()>& work);

  void clear();

 private:
  bool is_on_;
  std::unique_ptr<GraphPool> pool_;
  std::set<std::vector<int64_t>> seen_;
  std::map<std::vector<int64_t>, std::function<void()>> replays_;
};

}  // namespace patchsweep::model::cuda
