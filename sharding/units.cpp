#include "sharding/units.h"

#include <algorithm>

namespace patchsweep::sharding {
namespace {

// Rows that copy others have no load, yet their labels take memory and time.
constexpr int64_t most_rows = 1 << 15;

int64_t steps_that_fit(const RowGroup& group, const Load& capacity) {
  int64_t steps = most_rows / group.rows_per_step;
  if (group.per_step.count > 0)
    steps = std::min(steps, (capacity.count - group.fixed.count) / group.per_step.count);
  if (group.per_step.bytes > 0)
    steps = std::min(steps, (capacity.bytes - group.fixed.bytes) / group.per_step.bytes);
  return std::max<int64_t>(1, steps);
}

}  // namespace

Span cut_unit(const Span& gap, const Load& capacity, const GroupsOf& groups_of) {
  RowAddress at = gap.begin;
  Load load;
  int64_t rows = 0;
  const auto unit = [&] { return Span{gap.begin, std::min(at, gap.end)}; };
  for (; at < gap.end; at = {at.item + 1, 0}) {
    int64_t group_end = 0;
    for (const RowGroup& group : groups_of(at.item)) {
      group_end += group.rows();
      if (group_end <= at.row) continue;
      const int64_t steps = (group_end - at.row) / group.rows_per_step;
      const Load with_group = load + group.fixed + group.per_step * steps;
      if (!with_group.fits(capacity) || rows + group_end - at.row > most_rows) {
        if (rows > 0) return unit();
        if (const int64_t part = steps_that_fit(group, capacity); part < steps) {
          at.row += part * group.rows_per_step;
          return unit();
        }
      }
      load = with_group;
      rows += group_end - at.row;
      at.row = group_end;
    }
  }
  return unit();
}

}  // namespace patchsweep::sharding
