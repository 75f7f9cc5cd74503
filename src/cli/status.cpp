#include <algorithm>

#include "src/cli/commands.h"
#include "src/store/api_usage.h"
#include "src/store/live/lease.h"
#include "src/store/live/run_status.h"
#include "src/store/results.h"

namespace patchsweep::cli {
namespace {

// The status file may be ahead of what a killed run had saved, or missing, so the results have the last word.
void count_saved(store::RunStatus& status, const store::Results& results) {
  bool all_complete = true;
  for (const store::JobRecord& record : results.manifest().jobs) {
    auto job = std::ranges::find(status.jobs, record.name, &store::JobStatus::name);
    if (job == status.jobs.end())
      job = status.jobs.insert(job, {.name = record.name, .noun = "row", .total_is_exact = false});
    job->done = results.saved_rows(record.name) / (job->noun == "cell" ? std::ssize(record.answers) : 1);
    job->total = results.is_complete(record) ? job->done : std::max(job->total, job->done);
    job->total_is_exact = job->total_is_exact || results.is_complete(record);
    all_complete = all_complete && results.is_complete(record);
  }
  if (status.state.empty()) status.state = all_complete ? "finished" : "stopped";
}

}  // namespace

ExitStatus status_command(const std::string& folder) {
  const std::optional<std::string> holder = store::Lease::holder_of(folder);
  const std::optional<store::RunStatus> written = store::RunStatus::read(folder);
  store::RunStatus status = written.value_or(store::RunStatus());
  for (store::JobStatus& job : status.jobs) {
    job.done = 0;
    if (holder) continue;
    job.seconds_left = 0;
    job.share_of_next_unit = -1;
  }
  std::vector<std::string> usages;
  if ((!written && !holder) || !store::result_files_of(folder).empty()) {
    const store::Results results(folder);
    count_saved(status, results);
    for (const store::JobRecord& job : results.manifest().jobs) {
      if (const auto usage = store::describe_api_usage(results, job))
        usages.push_back(fmt::format("{}: {}", job.name, *usage));
    }
  }

  const std::string state = status.state == "running" ? "interrupted" : status.state;
  if (holder) {
    fmt::print("running, as {}\n", *holder);
  } else {
    fmt::print("{}{}\n", state, state == "finished" ? "" : "; the same 'patchsweep run' goes on from here");
  }
  for (const store::JobStatus& job : status.jobs) fmt::print("{}\n", job.describe());
  if (const auto time_left = status.time_left.describe(); time_left && holder) fmt::print("{}\n", *time_left);
  for (const std::string& usage : usages) fmt::print("{}\n", usage);
  for (const std::string& error : status.errors) fmt::print("set aside: {}\n", error);
  return ExitStatus::finished;
}

}  // namespace patchsweep::cli
