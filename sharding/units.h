#pragma once

#include <functional>
#include <vector>

#include "src/base/span.h"

namespace patchsweep::sharding {

// What rows ask of a batch. `count` is in the job's own measure of work, such as samples or tokens.
struct Load {
  int64_t count = 0;
  int64_t bytes = 0;

  Load operator+(const Load& other) const { return {count + other.count, bytes + other.bytes}; }
  Load operator*(int64_t times) const { return {count * times, bytes * times}; }
  bool fits(const Load& room) const { return count <= room.count && bytes <= room.bytes; }
  bool operator==(const Load&) const = default;
};

// Consecutive rows of an item that are best computed together. They can be parted only between steps.
struct RowGroup {
  int64_t steps = 1;
  int64_t rows_per_step = 1;
  Load per_step;
  Load fixed;  // for each unit that holds any of the group

  int64_t rows() const { return steps * rows_per_step; }
};

// An item's groups, of which there is at least one. They must stay valid until the next call.
using GroupsOf = std::function<const std::vector<RowGroup>&(int64_t item)>;

// The unit that starts `gap`: whole groups while they fit, or as much as fits of a group that alone is too
// large, and at least one step. It depends only on where it starts, so every launch cuts a job into the same
// units.
Span cut_unit(const Span& gap, const Load& capacity, const GroupsOf& groups_of);

}  // namespace patchsweep::sharding
