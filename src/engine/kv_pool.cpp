#include "src/engine/kv_pool.h"

#include <algorithm>

namespace patchsweep::engine {

namespace {

constexpr int32_t first_slot = model::spare_slot + 1;

}  // namespace

void KvPool::reset(int64_t slots) {
  forks_.clear();
  if (!segments_.empty()) throw Error("the KV pool is still in use");
  model_.reserve_slots(first_slot + slots);
  holes_ = {{first_slot, static_cast<int32_t>(slots)}};
  free_slots_ = slots;
}

KvSegment KvPool::allocate(int64_t length) {
  if (length > free_slots_)
    throw Error("the KV pool has {} free slots, but {} were promised", free_slots_, length);
  auto hole = std::ranges::find_if(holes_, [&](const auto& each) { return each.second >= length; });
  if (hole == holes_.end()) {
    compact();
    hole = holes_.begin();
  }
  const auto [slot, room] = *hole;
  const auto taken = static_cast<int32_t>(length);
  holes_.erase(hole);
  if (room > taken) holes_[slot + taken] = room - taken;
  free_slots_ -= length;

  auto* const span = new model::KvSpan{slot, taken};
  segments_[slot] = span;
  return {span, [this](const model::KvSpan* released) {
            release(*released);
            delete released;
          }};
}

void KvPool::release(const model::KvSpan& span) {
  segments_.erase(span.slot);
  free_slots_ += span.length;
  auto hole = holes_.emplace(span.slot, span.length).first;
  if (hole != holes_.begin()) {
    const auto before = std::prev(hole);
    if (before->first + before->second == span.slot) {
      before->second += span.length;
      holes_.erase(hole);
      hole = before;
    }
  }
  if (const auto after = holes_.find(hole->first + hole->second); after != holes_.end()) {
    hole->second += after->second;
    holes_.erase(after);
  }
}

void KvPool::compact() {
  std::vector<model::KvMove> moves;
  std::map<int32_t, model::KvSpan*> moved;
  int32_t next = first_slot;
  for (const auto& [slot, span] : segments_) {
    if (slot != next) moves.push_back({*span, next});
    span->slot = next;
    moved[next] = span;
    next += span->length;
  }
  segments_ = std::move(moved);
  holes_ = {{next, static_cast<int32_t>(free_slots_)}};
  model_.move_keys(moves);
}

KvSegment KvPool::fork(const KvSegment& from, int32_t copied) {
  KvSegment to = allocate(from->length);
  if (copied > 0) forks_.push_back({from, to, copied});
  return to;
}

void KvPool::copy_forks() {
  std::vector<model::KvMove> moves;
  moves.reserve(forks_.size());
  for (const auto& [from, to, copied] : forks_) moves.push_back({{from->slot, copied}, to->slot});
  model_.move_keys(moves);
  forks_.clear();
}

}  // namespace patchsweep::engine
