#include "src/engine/vector_pool.h"

#include <algorithm>

namespace patchsweep::engine {

void VectorPool::reset(int64_t count) {
  size_ = 0;
  free_.clear();
  grow_to(std::max<int64_t>(1, count));
}

// The lowest rows are handed out first, so that a CPU touches no more memory than it needs.
void VectorPool::grow_to(int64_t count) {
  model_.reserve_vectors(count);
  for (int64_t id = count - 1; id >= size_; --id) free_.push_back(static_cast<model::VectorId>(id));
  size_ = count;
}

VectorBlock VectorPool::allocate(int64_t count) {
  if (const int64_t missing = count - std::ssize(free_); missing > 0)
    grow_to(size_ + std::max(missing, size_ / 4));
  auto* const ids = new std::vector<model::VectorId>(free_.rbegin(), free_.rbegin() + count);
  free_.resize(free_.size() - count);
  return {ids, [this](const std::vector<model::VectorId>* released) {
            free_.insert(free_.end(), released->rbegin(), released->rend());
            delete released;
          }};
}

}  // namespace patchsweep::engine
