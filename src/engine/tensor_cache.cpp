#include "src/engine/tensor_cache.h"

namespace patchsweep {

TensorCache::Entry TensorCache::get(const Digest& key, int64_t cost, const std::function<Entry()>& compute) {
  if (const auto found = index_.find(key); found != index_.end()) {
    newest_first_.splice(newest_first_.begin(), newest_first_, found->second);
    return found->second->entry;
  }
  while (newest_first_.size() > 1 && used_ + cost > capacity_) {
    used_ -= newest_first_.back().cost;
    index_.erase(newest_first_.back().key);
    newest_first_.pop_back();
  }
  newest_first_.push_front({key, cost, compute()});
  index_[key] = newest_first_.begin();
  used_ += cost;
  return newest_first_.front().entry;
}

void TensorCache::clear() {
  newest_first_.clear();
  index_.clear();
  used_ = 0;
}

}  // namespace patchsweep
