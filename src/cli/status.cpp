#include <algorithm>

#include "src/cli/commands.h"
#include "src/cli/last_launch.h"
#include "src/store/api_usage.h"
#include "src/store/learned.h"
#include "src/store/live/lease.h"
#include "src/store/live/run_status.h"
#include "src/store/results.h"

namespace patchsweep::cli {
namespace {

// The status file may be ahead of what a killed run had saved, or missing, so the results have the last word.
void count_saved(store::RunStatus& status, const store::Results& results) {
  for (const store::JobRecord& record : results.manifest().jobs) {
    auto job = std::ranges::find(status.jobs, record.name, &store::JobStatus::name);
    if (job == status.jobs.end())
      job = status.jobs.insert(job, {.name = record.name, .noun = "row", .total_is_exact = false});
    if (job->noun == "step") {
      job->done = store::saved_steps(results, record.name);
      continue;
    }
    const bool has_row_per_answer = job->noun != "row" && !record.answers.empty();
    job->done = results.saved_rows(record.name) / (has_row_per_answer ? std::ssize(record.answers) : 1);
    job->total = results.is_complete(record) ? job->done : std::max(job->total, job->done);
    job->total_is_exact = job->total_is_exact || results.is_complete(record);
  }
}

// True if results.h5 holds every row of every job of the study.
bool is_whole(const store::Results& results, const fs::path& folder) {
  const auto is_complete = [&](const std::string& name) {
    const store::JobRecord* record = results.manifest().find_job(name);
    return record != nullptr && results.is_complete(*record);
  };
  return std::ranges::all_of(results.manifest().planned_jobs, is_complete) &&
         store::result_files_of(folder) == std::vector{store::merged_file_of(folder)};
}

// For a folder that no run holds. Its results may be an earlier launch's, and an audit goes on after its jobs
// have finished, so the run has finished only if its last launch has too.
std::string state_at_rest(const fs::path& folder, const std::string& written_state, bool has_all_results) {
  const std::optional<LastLaunch> launch = LastLaunch::read(folder);
  const std::optional<ExitStatus> ending = launch ? launch->orderly_status() : std::nullopt;
  const bool has_left_its_lease = fs::exists(folder / "lease");
  if (has_left_its_lease || (launch && !ending) || (!launch && written_state == "running"))
    return "interrupted";
  if (ending == ExitStatus::failed || ending == ExitStatus::bad_input || written_state == "failed")
    return "failed";
  const bool was_stopped = ending == ExitStatus::work_left || written_state == "stopped";
  return has_all_results && !was_stopped ? "finished" : "stopped";
}

}  // namespace

ExitStatus status_command(const std::string& folder, bool checks) {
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
  bool has_all_results = false;
  const bool has_had_a_launch = written || fs::exists(fs::path(folder) / "lease");
  if (!has_had_a_launch || !store::result_files_of(folder).empty()) {
    const store::Results results(folder);
    count_saved(status, results);
    has_all_results = is_whole(results, folder);
    for (const store::JobRecord& job : results.manifest().jobs) {
      if (const auto usage = store::describe_api_usage(results, job))
        usages.push_back(fmt::format("{}: {}", job.name, *usage));
    }
  }

  const std::string state = holder ? "running" : state_at_rest(folder, status.state, has_all_results);
  if (holder) {
    fmt::print("running, as {}\n", *holder);
  } else {
    fmt::print("{}{}\n", state, state == "finished" ? "" : "; the same command goes on from here");
  }
  for (const store::JobStatus& job : status.jobs) fmt::print("{}\n", job.describe());
  if (const auto time_left = status.time_left.describe(); time_left && holder) fmt::print("{}\n", *time_left);
  for (const std::string& usage : usages) fmt::print("{}\n", usage);
  for (const std::string& error : status.errors) fmt::print("set aside: {}\n", error);
  if (!checks || state == "finished") return ExitStatus::finished;
  return state == "failed" ? ExitStatus::failed : ExitStatus::work_left;
}

}  // namespace patchsweep::cli
