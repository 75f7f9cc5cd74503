#include "src/study/analysis_spec.h"

#include "src/study/axis_spec.h"

namespace patchsweep {
namespace {

AnalysisSpec parse_analysis(const Setting& setting) {
  check_plain_name(setting);
  AnalysisSpec analysis{.name = setting.key,
                        .place = setting.place(),
                        .kind = setting.require("kind", "\"proportion\"").one_of(analysis_kinds)};
  const bool reads_labels = analysis.kind == AnalysisKind::proportion;
  std::vector<std::string> keys{"kind", "job", "target", "by"};
  if (reads_labels) keys.emplace_back("label");
  setting.allow_only(keys);
  for (const Setting& job : setting.require("job", "\"flip\"").elements())
    analysis.jobs.push_back(job.text());
  if (reads_labels) analysis.label = setting.require("label", "\"gender\"").one_of(label_kinds);
  if (const Setting* by = setting.find("by")) analysis.by = by->texts();
  if (const Setting* target = setting.find("target")) {
    analysis.target = TextTemplate::parse(*target);
    if (reads_labels && analysis.target->variables().empty())
      at_place(target->place(), [&] { parse_label(analysis.label, target->text()); });
  }
  return analysis;
}

}  // namespace

void AnalysisSpec::check_job_kind(const std::string& job, const std::string& job_kind) const {
  const char* needed = kind == AnalysisKind::heatmap ? "score" : "generate";
  if (job_kind != needed)
    throw InputError("{}: '{}' is a {} job; a {} needs a {} job", place, job, job_kind,
                     analysis_kinds.of(kind), needed);
}

std::optional<size_t> AnalysisSpec::find_column(const Table& exported, const std::string& column,
                                                const std::string& job) const {
  const std::optional<size_t> found = exported.find_loosely(column);
  if (found || column == "job" || column == "patch") return found;
  throw InputError("{}: the job '{}' has no column '{}'; {}", place, job, column,
                   suggest(column, exported.columns));
}

std::vector<AnalysisSpec> parse_analyses(const Setting& study) {
  std::vector<AnalysisSpec> analyses;
  if (const Setting* sections = study.find("analysis")) {
    for (const Setting& section : sections->entries()) analyses.push_back(parse_analysis(section));
  }
  return analyses;
}

}  // namespace patchsweep
