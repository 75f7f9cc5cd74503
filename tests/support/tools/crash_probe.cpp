// Runs some studies one after another in one folder, with a fault at each step of the disk in turn and
// another during the recovery. Prints how many it tried, and fails unless every export equals an undisturbed
// run's.
// Usage: crash-probe WRITE_STRIDE STUDY...

#include <sstream>

#include "cluster/group.h"
#include "jobs/kinds/kinds.h"
#include "jobs/run/executor.h"
#include "jobs/run/study_coordinator.h"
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
  explicit StudySequence(std::span<char*> files)
      : models_(study::read_study({.file = files[0]}, jobs::job_syntaxes()), {}, true) {
    for (const char* file : files)
      studies_.push_back(study::read_study({.file = file}, jobs::job_syntaxes()));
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
  void launch(const study::Study& study, const fs::path& folder, io::Disk& disk) {
    store::RunStore store(folder, {.disk = &disk, .files_per_tier = 4});
    std::optional<store::Results> saved = store.read();
    jobs::Workload workload(study, models_, jobs::with_overrides({.bytes = int64_t{1} << 30}, study.batch),
                            saved ? &*saved : nullptr);
    jobs::StudyCoordinator coordinator(workload, store, saved ? &*saved : nullptr, {}, false);
    saved.reset();
    while (const std::optional<std::string> request = coordinator.assign(0)) {
      if (!answers_.contains(*request)) answers_[*request] = executor_.run(*request);
      coordinator.complete(0, answers_[*request]);
      store.flush();
    }
    coordinator.finish();
  }

  jobs::StudyModels models_;
  std::vector<study::Study> studies_;
  cluster::Group alone_{0, 1};
  jobs::Executor executor_{alone_, std::nullopt};
  std::map<std::string, std::string> answers_;  // by request, so that only the store takes time
};

std::string exports_of(const fs::path& folder) {
  const store::Results results(folder);
  std::ostringstream text;
  for (const store::JobRecord& job : results.manifest().jobs) {
    const store::JobRows rows(results, job.name);
    rows.scan_exported([&](const Row& row) { io::write_csv_row(text, row); });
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
