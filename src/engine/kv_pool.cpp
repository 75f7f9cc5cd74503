#include "src/engine/kv_pool.h"

#include <limits>

namespace patchsweep::engine {

namespace {

constexpr int32_t first_slot = model::spare_slot + 1;

}  // namespace

void KvPool::reset(int64_t slots) {
  forks_.clear();
  if (!segments_.empty()) throw Error("the KV pool is still in use");
  model_.reserve_slots(first_slot + slots);
  holes_ = {{first_slot, static_cast<int32_t>(slots)}};
  slots_ = slots;
  free_slots_ = slots;
}

KvSegment KvPool::allocate(int64_t length) {
  if (length > free_slots_)
    throw Error("the KV pool has {} free slots, but {} were promised", free_slots_, length);
  // The smallest hole that is large enough leaves the larger ones whole.
  auto hole = holes_.end();
  for (auto each = holes_.begin(); each != holes_.end(); ++each) {
    if (each->second >= length && (hole == holes_.end() || each->second < hole->second)) hole = each;
  }
  if (hole == holes_.end()) hole = join_holes(cheapest_stretch(length));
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
  model_.forget_slots(span);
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

KvPool::Stretch KvPool::cheapest_stretch(int64_t length) {
  Stretch best;
  int64_t fewest_moved = std::numeric_limits<int64_t>::max();
  int64_t room = 0;
  for (auto first = holes_.begin(), last = first; last != holes_.end(); ++last) {
    room += last->second;
    for (; room - first->second >= length; ++first) room -= first->second;
    const int64_t moved = last->first + last->second - first->first - room;
    if (room < length || moved >= fewest_moved) continue;
    fewest_moved = moved;
    best = {first, last};
  }
  return best;
}

KvPool::Holes::iterator KvPool::join_holes(Stretch stretch) {
  const int32_t end = stretch.last->first + stretch.last->second;
  int32_t next = stretch.first->first;
  std::vector<model::KvMove> moves;
  for (auto segment = segments_.lower_bound(next); segment != segments_.end() && segment->first < end;) {
    auto entry = segments_.extract(segment++);
    model::KvSpan& span = *entry.mapped();
    moves.push_back({span, next});
    entry.key() = span.slot = next;
    next += span.length;
    segments_.insert(std::move(entry));
  }
  model_.move_keys(moves);
  model_.forget_slots({next, end - next});
  holes_.erase(stretch.first, std::next(stretch.last));
  return holes_.emplace(next, end - next).first;
}

KvSegment KvPool::fork(const KvSegment& from, int32_t copied, std::optional<int64_t> length) {
  KvSegment to = allocate(length.value_or(from->length));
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
