#include "src/store/results.h"

#include <algorithm>
#include <ranges>

#include "src/base/error.h"
#include "src/store/learned.h"
#include "src/store/row_label.h"

namespace patchsweep::store {

const std::vector<BlockSource>& Results::blocks(const std::string& table) const {
  static const std::vector<BlockSource> none;
  const auto found = saved_.contents.find(table);
  return found == saved_.contents.end() ? none : found->second;
}

SpanSet Results::saved_spans(const std::string& job) const {
  SpanSet spans;
  for (const BlockSource& block : blocks(job)) spans.add(block.span);
  return spans;
}

int64_t Results::saved_rows(const std::string& job) const {
  int64_t rows = 0;
  for (const BlockSource& block : blocks(job)) rows += block.rows;
  return rows;
}

bool Results::is_complete(const JobRecord& job) const {
  if (!job.fitted_concept.empty() && blocks(learned_table_name(job.name)).empty()) return false;
  return !saved_spans(job.name).first_gap({{0, 0}, {job.items, 0}});
}

const Columns* Results::block_holding(const std::string& table, const RowAddress& address) const {
  const std::vector<BlockSource>& all = blocks(table);
  const auto block =
      std::ranges::partition_point(all, [&](const BlockSource& each) { return each.span.end <= address; });
  if (block == all.end() || !block->span.contains(address)) return nullptr;
  return &recent(*block);
}

const Columns& Results::recent(const BlockSource& block) const {
  const auto kept = std::ranges::find(recent_, &block, [](const auto& entry) { return entry.first; });
  if (kept != recent_.end()) {
    recent_.splice(recent_.end(), recent_, kept);
    return kept->second;
  }
  constexpr size_t blocks_kept = 4;
  if (recent_.size() == blocks_kept) recent_.pop_front();
  return recent_.emplace_back(&block, block.read()).second;
}

ResultFile Results::take_out(const std::vector<std::string>& jobs) {
  const auto is_taken = [&](std::string_view job) { return std::ranges::count(jobs, job) > 0; };
  Manifest& manifest = saved_.manifest;
  ResultFile taken{.manifest = manifest};
  taken.manifest.planned_jobs = jobs;
  std::erase_if(taken.manifest.jobs, [&](const JobRecord& job) { return !is_taken(job.name); });
  std::erase_if(manifest.jobs, [&](const JobRecord& job) { return is_taken(job.name); });
  for (const JobRecord& job : taken.manifest.jobs) manifest.first_revisions[job.name] = job.revision + 1;
  manifest.jobs_being_redone = jobs;
  recent_.clear();
  for (auto& [table, blocks] : saved_.contents) {
    if (is_taken(job_of_table(table))) taken.contents[table].swap(blocks);
  }
  return taken;
}

Results::Filled Results::read(const std::string& table, const BlockSource& block) const {
  Filled filled{.columns = block.read(), .missing = std::vector<bool>(block.rows)};
  Columns& columns = filled.columns;
  const JobRecord* job = manifest().find_job(table);
  if (block.is_filled || job == nullptr) return filled;
  std::vector<Column*> outcomes;
  for (Column& column : columns.all) {
    const auto spec = std::ranges::find(job->columns, column.name, &ColumnSpec::name);
    if (spec != job->columns.end() && spec->role == ColumnRole::outcome) outcomes.push_back(&column);
  }
  const StoredLabels labels(columns);
  for (int64_t row = 0; row < block.rows; ++row) {
    const RowAddress origin = labels.origin(row);
    if (origin == labels.address(row)) continue;
    const Columns* holder = block.span.contains(origin) ? &columns : block_holding(table, origin);
    filled.missing[row] = holder == nullptr;
    if (holder == nullptr) continue;
    const int64_t from = holder == &columns ? labels.row_at(origin) : StoredLabels(*holder).row_at(origin);
    for (Column* column : outcomes) column->copy_row(row, holder->at(column->name), from);
  }
  return filled;
}

}  // namespace patchsweep::store
