#pragma once

#include <functional>
#include <list>
#include <map>

#include "src/base/hash.h"
#include "src/model/tensor.h"

namespace patchsweep {

// Keeps the tensors used most recently, up to a number of entries' worth of cost.
class TensorCache {
 public:
  using Entry = std::vector<Tensor>;

  explicit TensorCache(int64_t capacity) : capacity_(capacity) {}

  // Ranks of a group must hit and miss together, so `cost` may not depend on the rank. The newest entry is kept
  // even if it alone is over the capacity. `compute` may use the cache.
  Entry get(const Digest& key, int64_t cost, const std::function<Entry()>& compute);
  void clear();

 private:
  struct Kept {
    Digest key;
    int64_t cost;
    Entry entry;
  };

  int64_t capacity_;
  int64_t used_ = 0;
  std::list<Kept> newest_first_;
  std::map<Digest, std::list<Kept>::iterator> index_;
};

}  // namespace patchsweep
