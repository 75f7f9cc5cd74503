#include <algorithm>
#include <sstream>

#include "analysis/commands.h"
#include "analysis/page.h"
#include "src/base/strings.h"
#include "src/study/study.h"

namespace patchsweep {
namespace {

// With no [analysis] sections: a heat map for each patched score job, and gender shares for each generate
// job.
std::vector<AnalysisSpec> default_analyses(const Manifest& manifest) {
  std::vector<AnalysisSpec> analyses;
  for (const JobRecord& job : manifest.jobs) {
    if (job.kind == "generate")
      analyses.push_back({.name = job.name, .kind = AnalysisKind::proportion, .jobs = {job.name}});
    if (job.kind == "score" && job.patches > 0)
      analyses.push_back({.name = job.name, .kind = AnalysisKind::heatmap, .jobs = {job.name}});
  }
  return analyses;
}

// Those of the study, and any that it once had and that have results.
std::vector<std::string> job_names(const Setting& study, const Manifest& manifest) {
  std::vector<std::string> names;
  for (const Setting& job : study.find("jobs")->entries()) names.push_back(job.key);
  for (const JobRecord& job : manifest.jobs) {
    if (std::ranges::find(names, job.name) == names.end()) names.push_back(job.name);
  }
  return names;
}

std::vector<std::string> find_gaps(const Results& results, const std::vector<std::string>& jobs) {
  std::vector<std::string> gaps;
  for (const std::string& name : jobs) {
    const JobRecord* record = results.manifest().find_job(name);
    if (record == nullptr) {
      gaps.push_back(fmt::format("The job '{}' has no results yet.", name));
    } else if (!results.is_complete(*record)) {
      gaps.push_back(fmt::format("The job '{}' is unfinished: what is shown rests on its {} so far.", name,
                                 format_count(results.saved_rows(name), "row")));
    }
  }
  return gaps;
}

std::optional<Section> analyze(const AnalysisSpec& spec, const Results& results,
                               const std::vector<std::string>& known_jobs) {
  std::vector<JobRows> jobs;
  for (const std::string& name : spec.jobs) {
    if (std::ranges::find(known_jobs, name) == known_jobs.end())
      throw InputError("{}: the run has no job '{}'; {}", spec.place, name, suggest(name, known_jobs));
    if (results.manifest().find_job(name) == nullptr) continue;
    spec.check_job_kind(name, jobs.emplace_back(results, name).record().kind);
  }
  if (jobs.empty()) return std::nullopt;
  return spec.kind == AnalysisKind::heatmap ? analyze_heatmap(spec, jobs) : analyze_proportion(spec, jobs);
}

std::string as_csv(const Table& table) {
  std::ostringstream text;
  write_csv_row(text, table.columns);
  for (const Row& row : table.rows) write_csv_row(text, row);
  return std::move(text).str();
}

// Files of the last report that this one does not rewrite would pass for current results. Only files that the
// last page links to are ours to remove.
void remove_old_files(const fs::path& folder) {
  if (!fs::exists(folder / "index.html")) return;
  const std::string page = read_file(folder / "index.html");
  for (const auto& entry : fs::directory_iterator(folder)) {
    if (page.find(fmt::format("<a href=\"{}\">", entry.path().filename().string())) != std::string::npos)
      fs::remove(entry.path());
  }
}

}  // namespace

void write_report(const fs::path& run_folder, const std::optional<std::string>& study) {
  const Results results(run_folder);
  const Manifest& manifest = results.manifest();
  const Setting own_study =
      StudySource{manifest.study_file, manifest.study_text, manifest.overrides}.settings();
  std::vector<AnalysisSpec> analyses =
      parse_analyses(study ? StudySource::read(*study).settings() : own_study);
  if (analyses.empty()) analyses = default_analyses(manifest);

  const std::vector<std::string> jobs = job_names(own_study, manifest);
  Report report{.manifest = manifest, .gaps = find_gaps(results, jobs)};
  for (const AnalysisSpec& spec : analyses) {
    if (auto section = analyze(spec, results, jobs)) report.sections.push_back(std::move(*section));
  }

  const fs::path folder = run_folder / "report";
  fs::create_directories(folder);
  remove_old_files(folder);
  for (const Section& section : report.sections) {
    real_disk().replace(folder / numbers_file(section), as_csv(section.numbers));
    for (size_t i = 0; i < section.figures.size(); ++i)
      real_disk().replace(folder / figure_file(section, i), section.figures[i]);
  }
  real_disk().replace(folder / "index.html", render_page(report));
  for (const std::string& gap : report.gaps) fmt::print("{}\n", gap);
  for (const std::string& finding : report.findings()) fmt::print("- {}\n", finding);
  fmt::print("report: {}\n", fs::absolute(folder / "index.html").lexically_normal().string());
}

}  // namespace patchsweep
