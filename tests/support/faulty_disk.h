#pragma once

#include <algorithm>
#include <array>
#include <mutex>
#include <optional>
#include <set>
#include <vector>

#include "src/base/error.h"
#include "src/io/files.h"

namespace patchsweep {

enum class Fault { crash, full_disk, power_cut };
inline constexpr std::array all_faults{Fault::crash, Fault::full_disk, Fault::power_cut};

// A disk that fails at a chosen step. It remembers what is not synced, over any number of runs, so that a
// power cut can lose just that.
class FaultyDisk final : public io::Disk {
 public:
  // Counts only one in `write_stride` writes as a step.
  explicit FaultyDisk(int write_stride = 1) : write_stride_(write_stride) {}

  void fail_at(Fault fault, int step) {
    fault_ = fault;
    steps_left_ = step;
    keeps_removals_ = step % 2 == 0;
  }
  bool has_failed() const { return steps_left_ && *steps_left_ < 0; }

  // Once the failed run has ended.
  void restart() {
    if (has_failed() && fault_ == Fault::power_cut) lose_unsynced();
    steps_left_.reset();
  }

  void make_folder(const fs::path& path) override {
    const std::scoped_lock lock(mutex_);
    if (fails(true)) throw Error("cannot make a folder");
    if (!fs::exists(path)) changes_.push_back({.to = path});
    io::Disk::make_folder(path);
  }

  void write(const io::File& file, int64_t offset, std::string_view bytes) override {
    const std::scoped_lock lock(mutex_);
    const bool is_first = !has_failed();
    const bool is_failing = fails(true, ++writes_ % write_stride_ == 0);
    if (is_first)
      io::Disk::write(file, offset, bytes.substr(0, is_failing ? bytes.size() / 2 : bytes.size()));
    unsynced_.insert(file.path());
    if (is_failing) throw Error("cannot write {}", file.path().string());
  }

  void finish(io::File& file) override {
    const std::scoped_lock lock(mutex_);
    if (fails(false)) throw Error("cannot save {}", file.path().string());
    unsynced_.erase(file.path());
    file.close();
  }

  void sync(const fs::path& path) override {
    const std::scoped_lock lock(mutex_);
    if (fails(false)) throw Error("cannot sync");
    std::erase_if(changes_, [&](const Change& change) { return change.to.parent_path() == path; });
  }

  void rename(const fs::path& from, const fs::path& to) override {
    const std::scoped_lock lock(mutex_);
    if (fails(false)) throw Error("cannot rename");
    changes_.push_back({from, to, contents_if_any(to)});
    if (unsynced_.erase(from) > 0) unsynced_.insert(to);
    io::Disk::rename(from, to);
  }

  void remove(const fs::path& path) override {
    const std::scoped_lock lock(mutex_);
    if (fails(false)) throw Error("cannot remove");
    if (fs::exists(path)) changes_.push_back({.to = path, .before = contents_if_any(path)});
    io::Disk::remove(path);
  }

 private:
  // A rename, a removal (no `from`) or a new folder (no `from` or `before`), until its folder is synced.
  struct Change {
    fs::path from;
    fs::path to;
    std::optional<std::string> before;
  };

  static std::optional<std::string> contents_if_any(const fs::path& path) {
    return fs::exists(path) ? std::optional(io::read_file(path)) : std::nullopt;
  }

  // A dead process does nothing more, while a full disk refuses only what takes room.
  bool fails(bool takes_room, bool is_step = true) {
    if (has_failed()) return takes_room || fault_ != Fault::full_disk;
    return is_step && steps_left_ && --*steps_left_ < 0;
  }

  void lose_unsynced() {
    std::error_code gone;
    for (const fs::path& path : unsynced_) fs::resize_file(path, 0, gone);
    std::ranges::reverse(changes_);
    for (const auto& [from, to, before] : changes_) {
      if (!from.empty()) fs::rename(to, from, gone);
      if (from.empty() && !before) fs::remove_all(to);
      if (before && (!from.empty() || !keeps_removals_) && fs::exists(to.parent_path()))
        io::real_disk().replace(to, *before);
    }
    unsynced_.clear();
    changes_.clear();
  }

  int write_stride_;
  int writes_ = 0;
  Fault fault_ = Fault::crash;
  std::optional<int> steps_left_;
  bool keeps_removals_ = false;  // a file system may save them ahead of the renames before them
  std::set<fs::path> unsynced_;
  std::vector<Change> changes_;
  std::mutex mutex_;
};

}  // namespace patchsweep
