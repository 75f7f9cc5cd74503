#include <algorithm>

#include "analysis/kinds/analysis.h"
#include "src/study/spec/axis_spec.h"

// A line for each kind of analysis. KIND(heatmap) stands for `heatmap_kind()` in heatmap.cpp.
#define PATCHSWEEP_ANALYSIS_KINDS(KIND) \
  KIND(gap)                             \
  KIND(probability)                     \
  KIND(heatmap)                         \
  KIND(proportion)                      \
  KIND(best_patch)                      \
  KIND(difference)                      \
  KIND(assignment)                      \
  KIND(rank)                            \
  KIND(shift)                           \
  KIND(agreement)                       \
  KIND(odds)                            \
  KIND(perplexity)                      \
  KIND(confirm)                         \
  KIND(fit)                             \
  KIND(lens)                            \
  KIND(debias)                          \
  KIND(summary)

namespace patchsweep::analysis {

#define PATCHSWEEP_DECLARE_KIND(name) AnalysisKind name##_kind();
PATCHSWEEP_ANALYSIS_KINDS(PATCHSWEEP_DECLARE_KIND)

namespace {

AnalysisKind kind_in(const study::Setting& setting) {
#define PATCHSWEEP_LIST_KIND(name) name##_kind(),
  static const std::vector<AnalysisKind> kinds{PATCHSWEEP_ANALYSIS_KINDS(PATCHSWEEP_LIST_KIND)};
  const AnalysisKind& named = setting.require("kind", "\"proportion\"").one_named(kinds, "kind of analysis");
  // A proportion with a contrast is another way to write a difference.
  return named.name == proportion_kind().name && setting.find("contrast") != nullptr ? difference_kind()
                                                                                     : named;
}

std::unique_ptr<Analysis> parse_analysis(const study::Setting& setting,
                                         const measure::Vocabulary& vocabulary) {
  study::check_plain_name(setting);
  const AnalysisKind kind = kind_in(setting);
  const bool reads_jobs = std::ranges::count(kind.keys, "job") > 0;
  setting.allow_only(
      joined(joined(kind.keys, {"kind", "title", "note"}), reads_jobs ? Row{"cluster"} : Row()));
  AnalysisSpec spec{.name = setting.key, .place = setting.place()};
  if (reads_jobs) spec.jobs = setting.require("job", "\"flip\"").texts();
  if (const study::Setting* title = setting.find("title")) spec.title = title->text();
  if (const study::Setting* note = setting.find("note")) spec.note = note->text();
  if (const study::Setting* cluster = setting.find("cluster")) {
    spec.has_independent_texts = cluster->is<bool>() && !cluster->boolean();
    if (!spec.has_independent_texts) spec.cluster = cluster->text();
  }
  if (const study::Setting* by = setting.find("by")) spec.by = by->texts();
  if (const study::Setting* shows = setting.find("show_texts")) spec.shows_texts = shows->boolean();
  std::unique_ptr<Analysis> analysis = kind.parse(setting, spec, vocabulary);
  analysis->kind_name = kind.name;
  return analysis;
}

void check_gathered(const Analyses& analyses) {
  Row names;
  for (const auto& analysis : analyses) {
    if (analysis->needs().analyses.empty()) names.push_back(analysis->spec.name);
  }
  for (const auto& analysis : analyses) {
    for (const std::string& name : analysis->needs().analyses) {
      if (std::ranges::count(names, name) == 0)
        throw InputError("{}: there is no analysis '{}' to gather; {}", analysis->spec.place, name,
                         suggest(name, names));
    }
  }
}

}  // namespace

Row Analysis::all_jobs() const {
  const Needs own = needs();
  const Row jobs = joined(spec.jobs, names_of(own.side_jobs));
  return own.control_job ? joined(jobs, {*own.control_job}) : jobs;
}

Analyses parse_analyses(const study::Setting& study, const measure::Vocabulary& vocabulary) {
  Analyses analyses;
  if (const study::Setting* sections = study.find("analysis")) {
    for (const study::Setting& section : sections->entries())
      analyses.push_back(parse_analysis(section, vocabulary));
  }
  check_gathered(analyses);
  return analyses;
}

}  // namespace patchsweep::analysis
