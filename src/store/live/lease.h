#pragma once

#include <atomic>
#include <optional>
#include <string>
#include <thread>

#include "src/io/files.h"

namespace patchsweep::store {

// The right to write to a run folder. A file lock keeps out a second run on this host, and dies with its
// process. Locks may not reach other hosts, so the holder also rewrites a file every few seconds, which
// others watch.
class Lease {
 public:
  struct Timing {
    double beat_seconds = 2;
    double silent_seconds = 30;  // after which another host's run counts as dead
    double lock_seconds = 5;     // for the ranks of a killed job to go
  };

  // Throws if another run holds the folder.
  Lease(const fs::path& run_folder, const Timing& timing);
  Lease(const Lease&) = delete;
  Lease& operator=(const Lease&) = delete;
  ~Lease();

  // Throws if another run has taken the folder, as it may while this one is suspended.
  void check() const;

  // Who is running in the folder now, if anyone: "process 12 on node3".
  static std::optional<std::string> holder_of(const fs::path& run_folder);

 private:
  void wait_for_silence(const Timing& timing) const;
  void beat(int64_t count);

  fs::path folder_;
  io::File lock_;
  std::string holder_;
  std::atomic<bool> lost_ = false;
  std::jthread heart_;
};

}  // namespace patchsweep::store
