// Runs some studies one after another in one folder, with a fault at each step of the disk in turn and
// another during the recovery. Prints how many it tried, and fails unless every export equals an undisturbed
// run's.
// Usage: crash-probe WRITE_STRIDE STUDY...

#include <sstream>

#include "cluster/group.h"
#include "jobs/run/campaign.h"
#include "jobs/run/executor.h"
#include "src/base/random.h"
#include "src/base/strings.h"
#include "src/io/csv.h"
#include "src/store/job_rows.h"
#include "tests/support/faulty_disk.h"
#include "tests/support/scratch_folder.h"

namespace patchsweep {
namespace {

class StudySequence {
 public:
  explicit StudySequence(std::span<char*> files) : models_(read_study({.file = files[0]}), {}, true) {
    for (const char* file : files) studies_.push_back(read_study({.file = file}));
  }

  // Goes on from study `next`. False if the disk failed.
  bool run(const fs::path& folder, FaultyDisk& disk, size_t& next) {
    try {
      for (; next < studies_.size(); ++next) launch(studies_[next], folder, disk);
    } catch (const Error&) {
      if (!disk.has_failed()) throw;
    }
    const bool is_whole = !disk.has_failed();
    disk.restart();
    return is_whole;
  }

 private:
  void launch(const Study& study, const fs::path& folder, Disk& disk) {
    RunStore store(folder, {.disk = &disk, .files_per_tier = 4});
    std::optional<Results> saved = store.read();
    Workload workload(study, models_, with_overrides({.bytes = int64_t{1} << 30}, study.batch),
                      saved ? &*saved : nullptr);
    Campaign campaign(workload, store, saved ? &*saved : nullptr, {}, false);
    saved.reset();
    while (const std::optional<std::string> request = campaign.assign(0)) {
      if (!answers_.contains(*request)) answers_[*request] = executor_.run(*request);
      campaign.complete(0, answers_[*request]);
      store.flush();
    }
    campaign.finish();
  }

  StudyModels models_;
  std::vector<Study> studies_;
  Group alone_{0, 1};
  Executor executor_{alone_, std::nullopt};
  std::map<std::string, std::string> answers_;  // by request, so that only the store takes time
};

std::string exports_of(const fs::path& folder) {
  const Results results(folder);
  std::ostringstream text;
  for (const JobRecord& job : results.manifest().jobs) {
    const JobRows rows(results, job.name);
    rows.scan(rows.exported_columns(), [&](const Row& row) { write_csv_row(text, row); });
  }
  return std::move(text).str();
}

ExitStatus probe(int write_stride, StudySequence& sequence) {
  std::string expected;
  int64_t tried = 0;
  for (const Fault fault : all_faults) {
    for (int step = expected.empty() ? -1 : 0;; ++step) {
      const ScratchFolder folder;
      FaultyDisk disk(write_stride);
      size_t next = 0;
      if (step >= 0) disk.fail_at(fault, step);
      if (sequence.run(folder.path(), disk, next)) {
        if (step >= 0) break;
        expected = exports_of(folder.path());
        continue;
      }
      disk.fail_at(all_faults[step % all_faults.size()], static_cast<int>(uniform({}, ++tried, 0) * 30));
      sequence.run(folder.path(), disk, next);
      sequence.run(folder.path(), disk, next);
      if (exports_of(folder.path()) != expected || fs::exists(folder.path() / "damaged"))
        throw Error("fault {} at step {} changed the results", static_cast<int>(fault), step);
    }
  }
  fmt::print("{}\n", tried);
  return ExitStatus::finished;
}

}  // namespace
}  // namespace patchsweep

int main(int count, char** arguments) {
  return static_cast<int>(patchsweep::report_errors([&] {
    patchsweep::StudySequence sequence(std::span(arguments, count).subspan(2));
    return patchsweep::probe(static_cast<int>(patchsweep::parse_integer(arguments[1]).value()), sequence);
  }));
}
