#pragma once

#include <map>
#include <optional>

#include "src/base/hash.h"
#include "src/io/files.h"

namespace patchsweep::store {

// Counts, for each unit, the launches that died while it was at work. A crash leaves no error to record, so a
// file always names the units at work, and the next launch blames those that it finds there.
class CrashLog {
 public:
  CrashLog(fs::path run_folder, io::Disk& disk);

  int crashes(const Digest& unit) const;
  void forgive_all();

  void begin(int group, const Digest& unit);
  void end(int group, bool succeeded);

  // The launch ends in order, so the units at work are not to blame.
  void close();

 private:
  void write_slot(int group, const Digest& unit);
  void save() const;

  fs::path folder_;
  io::Disk& disk_;
  std::map<std::string, int> crashes_;
  std::map<int, Digest> at_work_;
  std::optional<io::File> slots_;
};

}  // namespace patchsweep::store
