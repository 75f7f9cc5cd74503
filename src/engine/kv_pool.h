#pragma once

#include <map>
#include <memory>

#include "src/model/model.h"

namespace patchsweep::engine {

// The keys and values of some consecutive tokens. Its slots go back to the pool when its last user lets go.
using KvSegment = std::shared_ptr<const model::KvSpan>;

// All KV memory, counted in slots. A segment is contiguous, which lets attention take it as a start and a
// length.
//
// When no hole is large enough, the pool moves its segments together. So whether something fits depends only
// on the count of free slots, and a segment's place is good only until the next `allocate`.
class KvPool {
 public:
  explicit KvPool(model::Model& model) : model_(model) {}
  KvPool(const KvPool&) = delete;
  KvPool& operator=(const KvPool&) = delete;
  ~KvPool() { forks_.clear(); }

  // Starts a unit with so many slots. No segment may be in use.
  void reset(int64_t slots);

  int64_t free_slots() const { return free_slots_; }

  KvSegment allocate(int64_t length);

  // A new segment as long as `from`, which gets its first `copied` tokens when `copy_forks` is called.
  KvSegment fork(const KvSegment& from, int32_t copied);
  void copy_forks();

 private:
  struct Fork {
    KvSegment from;
    KvSegment to;
    int32_t copied;
  };

  void release(const model::KvSpan& span);
  void compact();

  model::Model& model_;
  int64_t free_slots_ = 0;
  std::map<int32_t, int32_t> holes_;            // their lengths, by first slot
  std::map<int32_t, model::KvSpan*> segments_;  // by first slot
  std::vector<Fork> forks_;
};

}  // namespace patchsweep::engine
