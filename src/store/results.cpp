#include "src/store/results.h"

#include <algorithm>
#include <ranges>

#include "src/base/error.h"
#include "src/store/schema.h"

namespace patchsweep {
namespace {

// A live run may merge files between our listing and our opening them. A listing that holds still misses
// nothing.
ResultFile open_steady(const fs::path& run_folder) {
  constexpr int attempts = 20;
  for (int attempt = 1;; ++attempt) {
    const std::vector<fs::path> files = result_files_of(run_folder);
    if (files.empty())
      throw InputError("{} holds no results; name the folder that 'patchsweep run --out' wrote",
                       run_folder.string());
    const auto has_changed = [&] { return attempt < attempts && result_files_of(run_folder) != files; };
    try {
      ResultFile together = open_together(files);
      if (!has_changed()) return together;
    } catch (const Error&) {
      if (!has_changed()) throw;
    }
  }
}

int revision_of(const Manifest& manifest, std::string_view table) {
  const JobRecord* job = manifest.find_job(table.substr(0, table.find('/')));
  return job == nullptr ? 0 : job->revision;
}

int64_t index_of(const Columns& columns, const RowAddress& address) {
  const auto& items = columns.get<int32_t>("item");
  const int64_t first = std::ranges::lower_bound(items, address.item) - items.begin();
  return first + address.row - columns.get<int32_t>("item_row").at(first);
}

}  // namespace

fs::path merged_file_of(const fs::path& run_folder) { return run_folder / "results.h5"; }
fs::path segment_folder_of(const fs::path& run_folder) { return run_folder / "segments"; }

std::vector<fs::path> result_files_of(const fs::path& run_folder) {
  std::vector<fs::path> files;
  std::error_code absent;
  for (const auto& entry : fs::directory_iterator(segment_folder_of(run_folder), absent)) {
    if (entry.path().extension() == ".h5" && !entry.path().filename().string().starts_with('.'))
      files.push_back(entry.path());
  }
  // Looked for last, since it appears before the segments go.
  if (fs::exists(merged_file_of(run_folder))) files.push_back(merged_file_of(run_folder));
  std::ranges::sort(files);
  return files;
}

ResultFile open_together(const std::vector<fs::path>& files) {
  ResultFile together;
  std::vector<ResultFile> opened;
  for (const fs::path& path : files) {
    const Manifest& manifest = opened.emplace_back(ResultFile::open(path)).manifest;
    if (manifest.sequence >= together.manifest.sequence) together.manifest = manifest;
  }
  for (ResultFile& file : opened) {
    for (auto& [table, blocks] : file.contents) {
      // A job that grows saves all its rows again at their new places.
      if (revision_of(file.manifest, table) == revision_of(together.manifest, table))
        std::ranges::move(blocks, std::back_inserter(together.contents[table]));
    }
  }
  put_in_order(together.contents);
  return together;
}

Results::Results(const fs::path& run_folder) : saved_(open_steady(run_folder)) {}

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

Results::Filled Results::read(const std::string& table, const BlockSource& block) const {
  Filled filled{.columns = block.read(), .missing = std::vector<bool>(block.rows)};
  Columns& columns = filled.columns;
  if (block.is_filled || manifest().find_job(table) == nullptr) return filled;
  const auto& items = columns.get<int32_t>("item");
  const auto& item_rows = columns.get<int32_t>("item_row");
  const auto& origin_items = columns.get<int32_t>("origin_item");
  const auto& origin_rows = columns.get<int32_t>("origin_row");
  for (int64_t row = 0; row < block.rows; ++row) {
    const RowAddress origin{origin_items[row], origin_rows[row]};
    if (origin == RowAddress{items[row], item_rows[row]}) continue;
    const Columns* holder = block.span.contains(origin) ? &columns : block_holding(table, origin);
    filled.missing[row] = holder == nullptr;
    if (holder == nullptr) continue;
    const int64_t from = index_of(*holder, origin);
    for (Column& column : columns.all) {
      if (is_outcome(column.name)) column.copy_row(row, holder->at(column.name), from);
    }
  }
  return filled;
}

}  // namespace patchsweep
