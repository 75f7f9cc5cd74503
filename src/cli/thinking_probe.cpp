#include "src/cli/thinking_probe.h"

#include <algorithm>

#include "src/base/log.h"
#include "src/io/held_files.h"

namespace patchsweep::cli {
namespace {

// The probe's replies quote the cases, so they are written within the run folder, and removed at the end.
class ProbeFolder {
 public:
  explicit ProbeFolder(const fs::path& out)
      : path(fs::absolute(out) / ".probe"), was_there_(fs::exists(out)) {
    fs::remove_all(path);
  }
  ProbeFolder(const ProbeFolder&) = delete;
  ProbeFolder& operator=(const ProbeFolder&) = delete;

  ~ProbeFolder() {
    std::error_code ignored;
    fs::remove_all(path, ignored);
    if (!was_there_) fs::remove(path.parent_path(), ignored);
  }

  const fs::path path;

 private:
  bool was_there_;
};

}  // namespace

bool is_seen_to_think(const counterfactual::Audit& audit, const std::vector<counterfactual::SavedJob>& saved,
                      const RunOptions& options, const RunStudy& run_study) {
  for (const counterfactual::SavedJob& job : saved) {
    if (job.has_thoughts && std::ranges::count(options.redo, job.name) == 0) return *job.has_thoughts;
  }
  log_info(
      "the model has a token that opens a thought, so a few replies are started to see whether it thinks");
  const ProbeFolder folder(options.out);
  counterfactual::Files files = files_of_probe(audit);
  RunOptions probe{.study = {.file = folder.path / counterfactual::study_file_name,
                             .text = files.at(counterfactual::study_file_name)},
                   .device = options.device,
                   .out = folder.path,
                   .hang_seconds = options.hang_seconds};
  for (const std::string& assignment : options.study.overrides) {
    if (assignment.starts_with("model.") || assignment.starts_with("batch"))
      probe.study.overrides.push_back(assignment);
  }
  std::map<fs::path, std::string> by_whole_path;
  for (auto& [name, text] : files) by_whole_path[folder.path / name] = std::move(text);
  const io::HeldFiles held(std::move(by_whole_path));
  const ExitStatus status = run_study(probe);
  if (status == ExitStatus::work_left) throw ProbeStopped();
  return counterfactual::shows_thoughts(store::Results(folder.path));
}

}  // namespace patchsweep::cli
