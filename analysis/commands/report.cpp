#include <algorithm>

#include "analysis/commands/commands.h"
#include "analysis/kinds/side_by_side.h"
#include "analysis/page/page.h"
#include "analysis/rows/grouping.h"
#include "src/base/strings.h"
#include "src/io/encoding.h"
#include "src/store/api_usage.h"
#include "src/study/spec/vocabulary_file.h"
#include "src/study/study.h"
#include "src/study/toml/composition.h"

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
  StudySource source{.file = *edited, .text = read_text(*edited, largest_study)};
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
    case AnalysisKind::confirm: return analyze_confirm(input);
    case AnalysisKind::summary:  // made from other sections
    case AnalysisKind::perplexity: break;
  }
  return analyze_perplexity(input);
}

// Shares of paired samples are followed by their changes, which the pairs let us test.
std::optional<AnalysisSpec> change_of(const AnalysisSpec& spec, const Results& results) {
  const auto is_paired = [&](const std::string& name) {
    const JobRecord* job = results.manifest().find_job(name);
    return job != nullptr && job->is_paired && job->patches > 0 &&
           std::ranges::none_of(
               job->axes, [](const AxisRecord& axis) { return std::ranges::count(axis.columns, "arm") > 0; });
  };
  if (spec.kind != AnalysisKind::proportion || !std::ranges::all_of(spec.jobs, is_paired))
    return std::nullopt;
  AnalysisSpec change = spec;
  change.name += ".change";
  change.title.clear();
  change.kind = AnalysisKind::difference;
  change.contrast = {"arm", {"patched", "baseline"}};
  return change;
}

// Summaries come first, since they are what a reader came for.
void add_summaries(Report& report, const std::vector<AnalysisSpec>& analyses) {
  std::vector<Section> summaries;
  for (const AnalysisSpec& spec : analyses) {
    std::vector<const Section*> gathered;
    for (const std::string& name : spec.of) {
      const auto found = std::ranges::find(report.sections, name, &Section::name);
      if (found != report.sections.end()) gathered.push_back(&*found);
    }
    if (gathered.empty()) continue;
    Section& summary = summaries.emplace_back(summarize_sections(gathered));
    summary.name = spec.name;
    if (!spec.title.empty()) summary.title = spec.title;
    fit_to_page(summary);
  }
  report.sections.insert(report.sections.begin(), summaries.begin(), summaries.end());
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

}  // namespace

Report analyze_run(const ReportOptions& options) {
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
  Report report{.title = manifest.study_file, .runs = {{.manifest = manifest}}, .gaps = find_gaps(results)};
  for (const JobRecord& job : manifest.jobs) {
    if (const auto usage = describe_api_usage(results, job)) report.runs[0].usage[job.name] = *usage;
  }
  if (options.study)
    report.inputs.emplace_back("Analyses from " + *options.study, source.text + source.vocabulary_text);
  if (options.vocabulary)
    report.inputs.emplace_back("Words from " + *options.vocabulary, read_text(*options.vocabulary));
  const auto add_section = [&](const AnalysisSpec& spec) {
    if (auto section = section_of(spec, vocabulary, results, jobs))
      report.sections.push_back(std::move(*section));
  };
  for (AnalysisSpec& spec : analyses) {
    spec.shows_texts = spec.shows_texts || options.shows_texts;
    add_section(spec);
    if (const auto change = change_of(spec, results)) add_section(*change);
  }
  add_summaries(report, analyses);
  return report;
}

}  // namespace patchsweep
