#pragma once

#include "src/study/analysis_spec.h"
#include "src/study/job_spec.h"

namespace patchsweep {

struct ModelSpec {
  std::string name;
  fs::path relative_to;
  std::string place;
  std::string revision = "main";
  std::optional<Dtype> dtype;             // unset: by the device
  std::string template_arguments = "{}";  // JSON
};

// Overrides of the batch budget that a run would choose from its device.
struct BatchSpec {
  std::optional<int64_t> samples;
  std::optional<int64_t> tokens;
  std::optional<int64_t> bytes;
};

// A study as it was given: enough to parse it again.
struct StudySource {
  std::string file;
  std::string text;
  std::vector<std::string> overrides;  // KEY=VALUE

  static StudySource read(const fs::path& path, std::vector<std::string> overrides = {});
  Setting settings() const;
};

struct Study {
  StudySource source;
  int64_t seed = 0;
  ModelSpec model;
  BatchSpec batch;
  std::vector<JobSpec> jobs;  // each after those it depends on
  std::vector<AnalysisSpec> analyses;

  const JobSpec* find_job(std::string_view name) const;
};

// `model` replaces the study's own, and is found from the working folder.
Study parse_study(StudySource source, const std::optional<std::string>& model = std::nullopt);

}  // namespace patchsweep
