#include "jobs/plan/growth.h"

#include <algorithm>

#include "jobs/plan/job_record.h"
#include "src/base/strings.h"
#include "src/store/job_rows.h"

namespace patchsweep {
namespace {

// `own` has the columns that tell a cell's rows apart, which `columns` has too.
uint64_t key_of(uint64_t cell, const Columns& own, const Columns& columns, int64_t row) {
  Hasher hasher;
  hasher.add(cell);
  for (const Column& column : own.all) {
    if (column.name != "read_token_role") hasher.add(columns.at(column.name).text(row));
  }
  return hasher.digest().low;
}

Columns labels_of(const Job& job, const ItemPlan& plan, int64_t first, int64_t count) {
  Columns labels;
  for (int64_t row = first; row < first + count; ++row) job.kind().label_row(labels, plan, row);
  return labels;
}

// An item with a fault has no rows, and the run will set it aside.
std::optional<ItemPlan> try_to_plan(const Job& job, int64_t item) {
  try {
    return job.planner().plan(item);
  } catch (const InputError&) {
    return std::nullopt;
  }
}

// Columns that reach no prompt change no cell, so rows are compared too. Returns a saved axis that lost some.
std::optional<std::string> find_shrunk_axis(const Job& job, const JobRows& saved) {
  const std::vector<Axis>& axes = job.items().axes();
  for (size_t index = 0; index < saved.axes().size(); ++index) {
    const Table& before = saved.axes()[index];
    const std::string& name = saved.record().axes[index].name;
    const auto now = std::ranges::find(axes, name, &Axis::name);
    if (now == axes.end()) return name;
    std::set<Digest> rows;
    for (const Row& row : now->table.rows) {
      Row values;
      for (const std::string& column : before.columns) {
        if (const auto found = now->table.find_loosely(column)) values.push_back(row[*found]);
      }
      rows.insert(Hasher().add(values).digest());
    }
    if (!std::ranges::all_of(before.rows,
                             [&](const Row& row) { return rows.contains(Hasher().add(row).digest()); }))
      return name;
  }
  return std::nullopt;
}

}  // namespace

Growth::Growth(const Job& job, const Results& saved, const std::vector<std::string>& changed) {
  if (const auto axis = find_shrunk_axis(job, JobRows(saved, job.spec().name)))
    refuse_change(job, changed, fmt::format("'{}' no longer has all its rows as they were", *axis));
  index_saved(job, saved);
  if (const int64_t lost = place_rows(job); lost > 0)
    refuse_change(job, changed, fmt::format("it no longer asks for {} of theirs", format_count(lost, "row")));
}

void Growth::index_saved(const Job& job, const Results& saved) {
  const Columns own = labels_of(job, job.planner().plan(0), 0, 1);
  const std::vector<BlockSource>& blocks = saved.blocks(job.spec().name);
  for (int32_t block = 0; block < std::ssize(blocks); ++block) {
    const Columns columns = blocks[block].read();
    const auto numbers = [&](const char* name) { return std::span(columns.get<int32_t>(name)); };
    const auto [items, rows] = std::pair(numbers("item"), numbers("item_row"));
    const auto [origin_items, origin_rows] = std::pair(numbers("origin_item"), numbers("origin_row"));
    const auto& cells = columns.get<int64_t>("cell");
    for (int32_t row = 0; row < blocks[block].rows; ++row) {
      if (items[row] == origin_items[row] && rows[row] == origin_rows[row])
        known_.push_back({key_of(cells[row], own, columns, row), block, row});
    }
  }
  std::ranges::stable_sort(known_, {}, &Known::key);
  known_.erase(std::ranges::unique(known_, {}, &Known::key).begin(), known_.end());
}

const Growth::Known* Growth::find(uint64_t key) const {
  const auto found = std::ranges::lower_bound(known_, key, {}, &Known::key);
  return found == known_.end() || found->key != key ? nullptr : &*found;
}

int64_t Growth::place_rows(const Job& job) {
  constexpr int64_t longest_run = 2048;  // in cells, or rows of one cell: a run is held in memory whole
  std::vector<bool> is_placed(known_.size());
  for (int64_t item = 0; item < job.items().size(); ++item) {
    const std::optional<ItemPlan> planned = try_to_plan(job, item);
    if (!planned) continue;
    const ItemPlan& plan = *planned;
    const Columns labels = labels_of(job, plan, 0, plan.rows_per_cell);
    for (int64_t row = 0; row < plan.rows(); ++row) {
      const Known* known = find(key_of(plan.cells[row / plan.rows_per_cell].identity.low, labels, labels,
                                       row % plan.rows_per_cell));
      if (known == nullptr) continue;
      is_placed[known - known_.data()] = true;
      const RowAddress at{item, row};
      if (runs_.empty() || runs_.back().first.end != at ||
          runs_.back().second == longest_run * job.kind().rows_per_noun())
        runs_.emplace_back(Span{at, at}, 0);
      runs_.back().first.end = row + 1 == plan.rows() ? RowAddress{item + 1, 0} : RowAddress{item, row + 1};
      ++runs_.back().second;
      ++rows_;
    }
  }
  for (const auto& [span, rows] : runs_) spans_.add(span);
  return std::ranges::count(is_placed, false);
}

std::vector<BlockSource> Growth::blocks(Job& job, const Results& saved) const {
  const auto read = [this, &job, &saved](const Span& span) {
    job.forget_plans_but(span.begin.item);
    const UnitContents contents = job.stored_contents({span});
    Columns outcomes = job.kind().empty_outcomes();
    for (const Slice& slice : contents.slices) {
      if (slice.cell().is_copy) continue;
      const Columns labels = labels_of(job, *slice.plan, slice.first, slice.count);
      const int64_t first = outcomes.rows();
      for (Column& column : outcomes.all) column.resize(first + slice.count);
      for (int64_t row = 0; row < slice.count; ++row) {
        const Known& known = *find(key_of(slice.cell().identity.low, labels, labels, row));
        const Columns& holder = saved.recent(saved.blocks(job.spec().name)[known.block]);
        for (Column& column : outcomes.all) column.copy_row(first + row, holder.at(column.name), known.row);
      }
    }
    return std::move(job.blocks(contents, outcomes)[0].columns);
  };
  std::vector<BlockSource> all;
  all.reserve(runs_.size());
  for (const auto& [span, rows] : runs_) all.push_back({span, rows, std::bind_front(read, span)});
  return all;
}

}  // namespace patchsweep
