#include "jobs/plan/job_model.h"
#include "src/cli/commands.h"

namespace patchsweep {

ExitStatus fetch_command(const StudyOptions& options, bool refresh) {
  const Study study = read_study(options);
  std::vector<const ModelSpec*> specs = StudyModels::specs_of(study);
  std::erase_if(specs, [](const ModelSpec* spec) { return spec->endpoint.has_value(); });
  if (specs.empty())
    fmt::print("{} is behind a chat API, so there is nothing to download\n", study.model.name);
  for (const ModelSpec* spec : refresh ? specs : std::vector<const ModelSpec*>()) {
    ModelRequest request = request_for(*spec);
    request.refresh = true;
    at_place(spec->place, [&] { return locate_model(request); });
  }
  const StudyModels models(study, {}, true);
  std::set<fs::path> shown;
  for (const ModelSpec* spec : specs) {
    const fs::path& folder = models.at(*spec).location.folder;
    if (shown.insert(folder).second) fmt::print("{} is ready in {}\n", spec->name, folder.string());
  }
  return ExitStatus::finished;
}

}  // namespace patchsweep
