#include "src/store/live/crash_log.h"

#include <fcntl.h>

#include <fstream>

#include "src/base/error.h"

namespace patchsweep::store {
namespace {

constexpr const char* slots_name = ".at-work";
constexpr const char* counts_name = ".crashes";

}  // namespace

CrashLog::CrashLog(fs::path run_folder, io::Disk& disk) : folder_(std::move(run_folder)), disk_(disk) {
  std::ifstream counts(folder_ / counts_name);
  int count = 0;
  for (std::string unit; counts >> unit >> count;) crashes_[unit] = count;
  std::ifstream slots(folder_ / slots_name, std::ios::binary);
  for (Digest unit; slots.read(reinterpret_cast<char*>(&unit), sizeof unit);) {
    if (unit != Digest()) ++crashes_[unit.hex()];
  }
  // Emptied first: a crash between the two steps then forgets a blame, and never doubles one.
  slots_.emplace(folder_ / slots_name, O_WRONLY | O_CREAT | O_TRUNC);
  save();
}

int CrashLog::crashes(const Digest& unit) const {
  const auto found = crashes_.empty() ? crashes_.end() : crashes_.find(unit.hex());
  return found == crashes_.end() ? 0 : found->second;
}

void CrashLog::forgive_all() {
  crashes_.clear();
  save();
}

void CrashLog::begin(int group, const Digest& unit) {
  at_work_[group] = unit;
  write_slot(group, unit);
}

void CrashLog::end(int group, bool succeeded) {
  write_slot(group, {});
  if (succeeded && crashes_.erase(at_work_[group].hex()) > 0) save();
}

void CrashLog::close() {
  slots_.reset();
  disk_.remove(folder_ / slots_name);
}

// Not synced: it has to outlive the process, not the machine.
void CrashLog::write_slot(int group, const Digest& unit) {
  disk_.write(*slots_, group * static_cast<int64_t>(sizeof unit),
              {reinterpret_cast<const char*>(&unit), sizeof unit});
}

void CrashLog::save() const {
  std::string text;
  for (const auto& [unit, count] : crashes_) text += fmt::format("{} {}\n", unit, count);
  if (text.empty()) {
    disk_.remove(folder_ / counts_name);
  } else {
    disk_.replace(folder_ / counts_name, text);
  }
}

}  // namespace patchsweep::store
