#pragma once

#include <functional>
#include <list>
#include <map>

#include "src/base/hash.h"
#include "src/model/tensor.h"

namespace patchsweep {

// Keeps the tensors used most recently, up to a total cost.
class TensorCache {
 public:
  using Entry = std::vector<Tensor>;

  explicit TensorCache(int64_t capacity) : capacity_(capacity) {}

  // Ranks of a group must hit and miss together, so `cost` may not depend on the rank. The two newest entries
  // are kept whatever they cost, since they are often a prompt and its shared start.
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
