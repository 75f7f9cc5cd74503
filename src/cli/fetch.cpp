#include "jobs/job_model.h"
#include "src/cli/commands.h"

namespace patchsweep {

ExitStatus fetch_command(const StudyOptions& options, bool refresh) {
  const Study study = parse_study(StudySource::read(options.file, options.overrides), options.model);
  if (refresh) {
    ModelRequest request = request_for(study.model);
    request.refresh = true;
    at_place(study.model.place, [&] { return locate_model(request); });
  }
  const JobModel model = JobModel::open(study.model, {}, true);
  fmt::print("{} is ready in {}\n", model.record.name, model.location.folder.string());
  return ExitStatus::finished;
}

}  // namespace patchsweep
