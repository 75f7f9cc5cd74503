#include "jobs/run/obstacles.h"

#include <algorithm>

namespace patchsweep::jobs {
namespace {

Span rows_of(const Slice& slice) {
  const RowAddress begin = slice.address();
  const int64_t end = begin.row + slice.count;
  return {begin, end == slice.plan->rows() ? RowAddress{begin.item + 1, 0} : RowAddress{begin.item, end}};
}

void append_rows(store::Columns& to, const store::Columns& from, int64_t first, int64_t count) {
  const int64_t had = to.rows();
  for (store::Column& column : to.all) {
    column.resize(had + count);
    for (int64_t row = 0; row < count; ++row) column.copy_row(had + row, from.at(column.name), first + row);
  }
}

}  // namespace

SiftedUnit sift_obstacles(UnitContents unit, store::Columns outcomes) {
  const auto is_reason = [](const std::string& text) { return !text.empty(); };
  if (outcomes.find(obstacle_field.name) == nullptr ||
      std::ranges::none_of(outcomes.get(obstacle_field), is_reason))
    return {std::move(unit), std::move(outcomes)};
  SiftedUnit sifted{.outcomes = outcomes};
  for (store::Column& column : sifted.outcomes.all) column.resize(0);
  int64_t first = 0;
  for (const Slice& slice : unit.slices) {
    const int64_t count = slice.cell().is_copy ? 0 : slice.count;
    const auto reasons = std::span(outcomes.get(obstacle_field)).subspan(first, count);
    if (const auto reason = std::ranges::find_if(reasons, is_reason); reason != reasons.end()) {
      sifted.obstacles.push_back({{{rows_of(slice)}, {slice}}, *reason});
    } else {
      sifted.computed.spans.push_back(rows_of(slice));
      sifted.computed.slices.push_back(slice);
      append_rows(sifted.outcomes, outcomes, first, count);
    }
    first += count;
  }
  return sifted;
}

}  // namespace patchsweep::jobs
