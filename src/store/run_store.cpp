#include "src/store/run_store.h"

#include <algorithm>
#include <utility>

#include "src/base/error.h"
#include "src/base/strings.h"

namespace patchsweep {
namespace {

// A run may hold patient text, so a folder that we make is its owner's alone.
fs::path made_private(fs::path folder) {
  std::error_code error;
  if (fs::create_directories(folder, error)) fs::permissions(folder, fs::perms::owner_all, error);
  if (error)
    throw InputError("cannot make the run folder {}: {}; choose another --out", folder.string(),
                     error.message());
  return folder;
}

bool is_leftover(const fs::path& path) {
  const std::string name = path.filename().string();
  return path.extension() == ".partial" &&
         (name.find(".h5.") != std::string::npos || name.starts_with("status.json."));
}

// The blocks whose every outcome is known, with those outcomes filled in.
Contents whole_blocks(const Results& results, bool& left_some_out) {
  Contents contents;
  for (const auto& [table, blocks] : results.contents()) {
    const JobRecord* job = results.manifest().find_job(table);
    const bool has_gaps = job != nullptr && !results.is_complete(*job);
    for (const BlockSource& block : blocks) {
      const auto read = [&results, &name = table, &block] { return results.read(name, block); };
      if (has_gaps && std::ranges::count(read().missing, true) > 0) {
        left_some_out = true;
      } else {
        contents[table].push_back({block.span, block.rows, [read] { return read().columns; }});
      }
    }
  }
  return contents;
}

}  // namespace

RunStore::RunStore(fs::path folder, const StoreOptions& options)
    : folder_(made_private(std::move(folder))), options_(options), lease_(folder_, options.lease) {
  for (const fs::path& place : {folder_, segment_folder_of(folder_)}) {
    std::error_code absent;
    for (const auto& entry : fs::directory_iterator(place, absent)) {
      if (is_leftover(entry.path())) options_.disk->remove(entry.path());
    }
  }
  const std::vector<fs::path> files = result_files_of(folder_);
  manifest_ = open_together(files).manifest;
  for (const fs::path& path : files) {
    const std::string stem = path.stem().string();
    const auto parts = split(stem, '-');  // number-tier
    if (parts.size() != 2) continue;
    segments_made_ = std::max(segments_made_, parse_integer(parts[0]).value_or(0));
    tiers_[parse_integer(parts[1]).value_or(0)].push_back(path);
  }
  writer_ = std::jthread([this] { work(); });
}

RunStore::~RunStore() {
  const std::scoped_lock lock(mutex_);
  closing_ = hurry_ = true;
  changed_.notify_all();
}

void RunStore::save(std::vector<Block> blocks, std::optional<Manifest> manifest) {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return failure_ || queued_bytes_ < options_.queue_bytes; });
  if (failure_) std::rethrow_exception(failure_);
  if (manifest) {
    manifest->sequence = manifest_.sequence + 1;
    manifest_ = std::move(*manifest);
  }
  for (Block& block : blocks) {
    queued_bytes_ += block.columns.bytes();
    queue_.push_back(std::move(block));
  }
  ++saves_;
  if (!waiting_since_) waiting_since_ = Clock::now();
  changed_.notify_all();
}

void RunStore::check() const {
  lease_.check();
  const std::scoped_lock lock(mutex_);
  if (failure_) std::rethrow_exception(failure_);
}

void RunStore::flush() {
  std::unique_lock lock(mutex_);
  hurry_ = true;
  changed_.notify_all();
  changed_.wait(lock, [&] { return failure_ || durable_saves_ == saves_; });
  hurry_ = false;
  if (failure_) std::rethrow_exception(failure_);
}

std::optional<Results> RunStore::read() {
  flush();
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return !working_; });
  if (failure_) std::rethrow_exception(failure_);
  if (result_files_of(folder_).empty()) return std::nullopt;
  return Results(folder_);
}

void RunStore::finish() {
  bool left_some_out = false;
  std::vector<fs::path> segments;
  if (const std::optional<Results> results = read()) {
    segments = result_files_of(folder_);
    std::erase(segments, merged_file_of(folder_));
    if (!segments.empty())
      write_file({results->manifest(), whole_blocks(*results, left_some_out)}, merged_file_of(folder_));
  }
  if (left_some_out) return;
  for (const fs::path& segment : segments) options_.disk->remove(segment);
  tiers_.clear();
  std::error_code not_empty;
  fs::remove(segment_folder_of(folder_), not_empty);
}

bool RunStore::is_due() const {
  return waiting_since_ && (hurry_ || 2 * queued_bytes_ >= options_.queue_bytes ||
                            seconds_since(*waiting_since_) >= options_.publish_seconds);
}

void RunStore::work() {
  std::unique_lock lock(mutex_);
  while (!failure_ && (waiting_since_ || !closing_)) {
    if (!is_due()) {
      const double seconds = waiting_since_ ? options_.publish_seconds - seconds_since(*waiting_since_) : 60;
      changed_.wait_for(lock, std::chrono::duration<double>(seconds));
      continue;
    }
    working_ = true;
    lock.unlock();
    std::exception_ptr failure;
    try {
      publish_if_due();
      merge_full_tiers();
    } catch (...) {
      failure = std::current_exception();
    }
    lock.lock();
    failure_ = failure;
    working_ = false;
    changed_.notify_all();
  }
}

void RunStore::publish_if_due() {
  std::unique_lock lock(mutex_);
  if (!is_due()) return;
  std::vector<Block> blocks = std::exchange(queue_, {});
  ResultFile segment{.manifest = manifest_};
  const int64_t saves = saves_;
  queued_bytes_ = 0;
  waiting_since_.reset();
  changed_.notify_all();
  lock.unlock();

  for (Block& block : blocks) {
    segment.contents[block.table].push_back(
        {block.span, block.columns.rows(), [&block] { return std::move(block.columns); }});
  }
  put_in_order(segment.contents);
  if (fs::create_directory(segment_folder_of(folder_))) options_.disk->sync(folder_);
  const fs::path path = next_segment(0);
  write_file(segment, path);
  tiers_[0].push_back(path);

  lock.lock();
  durable_saves_ = saves;
  changed_.notify_all();
}

void RunStore::merge_full_tiers() {
  for (auto& [tier, files] : tiers_) {
    if (files.size() < options_.files_per_tier) continue;
    const std::vector<fs::path> inputs = std::exchange(files, {});
    ResultFile merged = open_together(inputs);
    // A large merge takes long, and new blocks may not wait for it.
    for (auto& [table, blocks] : merged.contents) {
      for (BlockSource& block : blocks) {
        block.read = [this, read = std::move(block.read)] {
          publish_if_due();
          return read();
        };
      }
    }
    const fs::path path = next_segment(tier + 1);
    write_file(merged, path);
    tiers_[tier + 1].push_back(path);
    for (const fs::path& input : inputs) options_.disk->remove(input);
  }
}

fs::path RunStore::next_segment(size_t tier) {
  return segment_folder_of(folder_) / fmt::format("{:08}-{}.h5", ++segments_made_, tier);
}

void RunStore::write_file(const ResultFile& file, const fs::path& path) {
  lease_.check();
  const fs::path partial = path.string() + ".partial";
  file.write(partial);
  options_.disk->publish(partial, path);
}

}  // namespace patchsweep
