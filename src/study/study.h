#pragma once

#include "src/study/spec/analysis_spec.h"
#include "src/study/spec/job_spec.h"

namespace patchsweep {

inline constexpr int64_t largest_study = int64_t{64} << 20;

// Overrides of the batch budget that a run would choose from its device.
struct BatchSpec {
  std::optional<int64_t> samples;
  std::optional<int64_t> tokens;
  std::optional<int64_t> bytes;
  std::optional<int64_t> per_unit;
};

// A study as it was given: enough to parse it again.
struct StudySource {
  std::string file;
  std::string text;
  std::vector<std::string> overrides;  // KEY=VALUE
  std::vector<std::string> presets;
  std::string vocabulary_text;  // of the file that the study names, once it is read

  Setting settings() const;

  void read_vocabulary_file();
  Vocabulary vocabulary() const;
};

struct Study {
  StudySource source;
  int64_t seed = 0;
  ModelSpec model;
  BatchSpec batch;
  Vocabulary vocabulary;
  std::vector<JobSpec> jobs;  // each after those it depends on
  std::vector<AnalysisSpec> analyses;

  const JobSpec* find_job(std::string_view name) const;
};

// A study as the command line names it.
struct StudyOptions {
  std::string file;
  std::optional<std::string> model;  // in place of the study's own
  std::vector<std::string> overrides;
  std::vector<std::string> presets;  // beside those that the model brings
};

Study read_study(const StudyOptions& options);

}  // namespace patchsweep
