#pragma once

#include <optional>
#include <string>
#include <vector>

#include "src/io/files.h"

namespace patchsweep::store {

struct JobStatus {
  std::string name;
  std::string noun;  // what is counted: cell, sample or activation
  int64_t done = 0;
  int64_t failed = 0;
  int64_t total = 0;
  bool total_is_exact = true;
  double per_second = 0;  // 0 if not known
  double seconds_left = 0;
  double share_of_next_unit = -1;  // of the unit at work that has come furthest; below 0 if there is none

  std::string describe() const;
};

// For all of a run's jobs together.
struct TimeLeft {
  double seconds = 0;                  // 0 if not known
  std::vector<std::string> uncounted;  // the jobs of which nothing can be said yet

  std::optional<std::string> describe() const;
};

// How far a run has come, for people. A run rewrites it every few seconds, and never resumes from it.
struct RunStatus {
  std::string state;  // running, finished, stopped or failed
  std::vector<JobStatus> jobs;
  std::vector<std::string> errors;
  TimeLeft time_left;

  void write(const fs::path& run_folder, io::Disk& disk) const;

  // Unset if it is missing or damaged.
  static std::optional<RunStatus> read(const fs::path& run_folder);
};

}  // namespace patchsweep::store
