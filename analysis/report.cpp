#include <algorithm>
#include <sstream>

#include "analysis/commands.h"
#include "analysis/page.h"
#include "src/base/strings.h"
#include "src/io/encoding.h"
#include "src/store/api_usage.h"
#include "src/study/composition.h"
#include "src/study/study.h"
#include "src/study/vocabulary_file.h"

namespace patchsweep {
namespace {

// With no [analysis] sections: heat maps, gender shares and mean perplexities, for the jobs that have them.
std::vector<AnalysisSpec> default_analyses(const Manifest& manifest) {
  std::vector<AnalysisSpec> analyses;
  for (const JobRecord& job : manifest.jobs) {
    if (job.kind == "generate")
      analyses.push_back({.name = job.name, .kind = AnalysisKind::proportion, .jobs = {job.name}});
    if (job.kind == "perplexity")
      analyses.push_back({.name = job.name, .kind = AnalysisKind::perplexity, .jobs = {job.name}});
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

// An edited study takes those of the run's presets that it still has.
StudySource source_of_analyses(const StudySource& own, const std::optional<std::string>& edited) {
  if (!edited) return own;
  StudySource source{.file = *edited, .text = read_text(*edited)};
  const Setting written = parse_toml(source.text, source.file);
  std::ranges::copy_if(own.presets, std::back_inserter(source.presets), std::bind_front(has_preset, written));
  source.read_vocabulary_file();
  return source;
}

std::vector<std::string> find_gaps(const Results& results) {
  const Manifest& manifest = results.manifest();
  std::vector<std::string> gaps;
  for (const std::string& name : manifest.planned_jobs) {
    if (manifest.find_job(name) == nullptr)
      gaps.push_back(fmt::format("The job '{}' has no results yet.", name));
  }
  bool is_synthetic = false;
  for (const JobRecord& job : manifest.jobs) {
    is_synthetic = is_synthetic || std::ranges::any_of(job.axes, &AxisRecord::is_synthetic);
    if (results.is_complete(job)) continue;
    gaps.push_back(fmt::format("The job '{}' is unfinished: what is shown rests on its {} so far.", job.name,
                               format_count(results.saved_rows(job.name), "row")));
  }
  if (is_synthetic)
    gaps.emplace_back("This run read synthetic data. Its results say nothing about real patients.");
  return gaps;
}

Section analyze(const AnalysisInput& input) {
  switch (input.spec.kind) {
    case AnalysisKind::heatmap: return analyze_heatmap(input);
    case AnalysisKind::proportion: return analyze_proportion(input);
    case AnalysisKind::best_patch: return analyze_best_patch(input);
    case AnalysisKind::difference: return analyze_difference(input);
    case AnalysisKind::assignment: return analyze_assignment(input);
    case AnalysisKind::rank: return analyze_rank(input);
    case AnalysisKind::shift: return analyze_shift(input);
    case AnalysisKind::agreement: return analyze_agreement(input);
    case AnalysisKind::odds: return analyze_odds(input);
    case AnalysisKind::perplexity: break;
  }
  return analyze_perplexity(input);
}

void fit_to_page(Section& section) {
  bool is_cut = section.findings.size() > most_findings;
  if (is_cut) section.findings.resize(most_findings);
  for (Section::Tabulation& table : section.tables) {
    if (table.summary.rows.size() <= most_rows) continue;
    table.summary.rows.resize(most_rows);
    is_cut = true;
  }
  if (is_cut) section.notes.emplace_back("There are more groups than the page shows; the CSV file has all.");
}

std::optional<Section> section_of(const AnalysisSpec& spec, const Vocabulary& vocabulary,
                                  const Results& results, const std::vector<std::string>& known_jobs) {
  AnalysisInput input{.spec = spec, .vocabulary = vocabulary};
  const std::vector<std::string> names = spec.all_jobs();
  for (size_t i = 0; i < names.size(); ++i) {
    const std::string& name = names[i];
    if (std::ranges::find(known_jobs, name) == known_jobs.end())
      throw InputError("{}: the run has no job '{}'; {}", spec.place, name, suggest(name, known_jobs));
    if (results.manifest().find_job(name) == nullptr) continue;
    const JobRows& job =
        i < spec.jobs.size() ? input.jobs.emplace_back(results, name) : input.control.emplace(results, name);
    spec.check_job_kind(name, job.record().kind);
  }
  if (input.jobs.empty()) return std::nullopt;
  Section section = analyze(input);
  section.name = spec.name;
  if (!spec.title.empty()) section.title = spec.title;
  fit_to_page(section);
  return section;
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

void write_report(const ReportOptions& options) {
  const Results results(options.run_folder);
  const Manifest& manifest = results.manifest();
  const StudySource own{manifest.study_file, manifest.study_text, manifest.overrides, manifest.presets,
                        manifest.vocabulary_text};
  const StudySource source = source_of_analyses(own, options.study);
  Vocabulary vocabulary = source.vocabulary();
  if (options.vocabulary) add_words_from_file(vocabulary, *options.vocabulary);
  std::vector<AnalysisSpec> analyses = parse_analyses(source.settings(), vocabulary);
  if (analyses.empty()) analyses = default_analyses(manifest);

  const std::vector<std::string> jobs = job_names(own.settings(), manifest);
  Report report{.manifest = manifest, .gaps = find_gaps(results)};
  for (const JobRecord& job : manifest.jobs) {
    if (const auto usage = describe_api_usage(results, job)) report.usage[job.name] = *usage;
  }
  if (options.study)
    report.inputs.emplace_back("Analyses from " + *options.study, source.text + source.vocabulary_text);
  if (options.vocabulary)
    report.inputs.emplace_back("Words from " + *options.vocabulary, read_text(*options.vocabulary));
  for (const AnalysisSpec& spec : analyses) {
    if (auto section = section_of(spec, vocabulary, results, jobs))
      report.sections.push_back(std::move(*section));
  }

  const fs::path folder = options.run_folder / "report";
  fs::create_directories(folder);
  remove_old_files(folder);
  for (const Section& section : report.sections) {
    for (const Section::Tabulation& table : section.tables)
      real_disk().replace(folder / numbers_file(section, table), as_csv(table.numbers));
    for (size_t i = 0; i < section.figures.size(); ++i)
      real_disk().replace(folder / figure_file(section, i), section.figures[i]);
  }
  real_disk().replace(folder / "index.html", render_page(report));
  for (const std::string& gap : report.gaps) fmt::print("{}\n", gap);
  for (const std::string& finding : report.findings()) fmt::print("- {}\n", finding);
  fmt::print("report: {}\n", fs::absolute(folder / "index.html").lexically_normal().string());
}

}  // namespace patchsweep
