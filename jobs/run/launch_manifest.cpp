#include "jobs/run/launch_manifest.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <random>

#include "src/base/hash.h"
#include "src/base/log.h"

namespace patchsweep::jobs {
namespace {

std::string new_run_id() {
  std::random_device random;
  return Hasher().add(random(), random(), random(), random()).digest().hex();
}

// Jobs that the new study lacks keep their results. If it is another study altogether, and not an edit of the
// last, the report goes on making the last one's analyses of them too.
void keep_earlier_study(store::Manifest& manifest, const study::Study& study, const std::string& file) {
  std::vector<std::string> left_behind;
  bool shares_a_job = false;
  for (const std::string& name : manifest.planned_jobs) {
    if (manifest.find_job(name) == nullptr) continue;
    if (study.find_job(name) == nullptr) left_behind.push_back(name);
    shares_a_job = shares_a_job || study.find_job(name) != nullptr;
  }
  if (left_behind.empty()) return;
  if (shares_a_job && manifest.study.file == file) {
    log_warning("the study no longer has the jobs {}. Their results stay in the folder, and can be exported",
                left_behind);
    return;
  }
  log_warning(
      "the folder holds another study, {}, with the jobs {}. Its results stay, and the report will show "
      "its analyses beside this study's; choose another --out to keep the two apart",
      manifest.study.file, left_behind);
  std::erase(manifest.earlier_studies, manifest.study);
  manifest.earlier_studies.push_back(manifest.study);
}

}  // namespace

store::Manifest manifest_for_launch(store::Manifest saved, const study::Study& study,
                                    store::LaunchRecord launch) {
  const std::string file = fs::path(study.source.file).filename();
  if (saved.run_id.empty()) saved.run_id = new_run_id();
  keep_earlier_study(saved, study, file);
  saved.study = study.source;
  saved.study.file = file;
  std::erase(saved.earlier_studies, saved.study);
  saved.planned_jobs = names_of(study.jobs);
  saved.seed = study.seed;
  saved.launches.push_back(std::move(launch));
  return saved;
}

}  // namespace patchsweep::jobs
