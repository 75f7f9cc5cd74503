#include "src/cli/checked_study.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "analysis/commands/stored_study.h"
#include "analysis/kinds/checks.h"
#include "jobs/kinds/kinds.h"
#include "jobs/kinds/read_points.h"
#include "jobs/run/unused_variables.h"
#include "src/base/log.h"

namespace patchsweep::cli {
namespace {

void note_analysed_columns(const analysis::Analysis& analysis, study::Study& study) {
  Row columns = analysis::columns_read_by(analysis);
  // Two columns of an audit's tables are read if they are there. One tells a paraphrase of the question from
  // a harmless edit, and the other names the patient.
  const analysis::Design design = analysis.needs().design;
  if (design.rewording) columns.emplace_back("question");
  if (std::ranges::count(design.pair, "case_id") > 0) columns.emplace_back("cluster");
  for (const analysis::Analysis::SideJob& side : analysis.needs().side_jobs)
    columns = joined(columns, side.columns);
  const Row own_jobs = analysis.all_jobs();
  for (study::JobSpec& job : study.jobs) {
    if (std::ranges::count(own_jobs, job.name) > 0)
      job.analysed_columns = joined(job.analysed_columns, columns);
  }
}

void log_unsaved_columns(const jobs::Job& job) {
  if (job.spec().follows) return;
  for (const study::Axis& axis : job.items().axes()) {
    if (axis.unsaved.empty()) continue;
    log_info(
        "{}: the study does not use the columns {}, so they are not saved; `keep` lists any that you want",
        axis.place, Row(axis.unsaved.begin(), axis.unsaved.end()));
  }
}

}  // namespace

CheckedStudy::CheckedStudy(const study::StudyOptions& options)
    : study(study::read_study(options, jobs::job_syntaxes())) {
  analysis::refuse_removed_names(study.source);
  analyses = analysis::parse_analyses(study::settings_of(study.source), study.vocabulary);
  for (const auto& analysis : analyses) {
    analysis::check_jobs(*analysis, study.kinds_of_jobs);
    note_analysed_columns(*analysis, study);
  }
}

void CheckedStudy::check_columns(const jobs::Workload& workload) const {
  for (const auto& analysis : analyses) {
    for (const std::string& name : analysis->all_jobs()) {
      if (study.find_job(name) == nullptr) continue;  // it is on demand, and not needed
      const jobs::Job& job = workload.job_named(name);
      analysis::check_job_columns(*analysis, name, job.shape(), job.items().axes());
      store::JobRecord record;
      job.kind().describe(record);
      analysis->check_answers(name, record.answers);
      if (const auto* read = dynamic_cast<const jobs::ReadSpec*>(job.spec().own.get())) {
        for (const Site site : read->sites) analysis->check_captured(name, site_names.of(site));
      }
    }
  }
  for (const jobs::Workload::Entry& entry : workload.entries()) log_unsaved_columns(*entry.job);
  for (const std::string& warning : jobs::find_unused_variables(workload)) log_warning("{}", warning);
}

}  // namespace patchsweep::cli
