#include "src/study/spec/analysis_spec.h"

#include <algorithm>

#include "src/study/spec/axis_spec.h"

namespace patchsweep {
namespace {

struct Keys {
  std::vector<std::string> required;
  std::vector<std::string> optional;
};

Keys keys_of(AnalysisKind kind) {
  switch (kind) {
    case AnalysisKind::heatmap: return {{}, {"target", "measure", "show_texts"}};
    case AnalysisKind::proportion:
      return {{"label"}, {"target", "along", "reference", "show_texts", "contrast"}};
    case AnalysisKind::best_patch: return {{"label", "target"}, {}};
    case AnalysisKind::difference:
      return {{"label", "contrast"}, {"target", "pair", "cluster", "over", "show_texts"}};
    case AnalysisKind::assignment: return {{"label", "contrast"}, {}};
    case AnalysisKind::rank: return {{"target", "contrast"}, {"label", "absent", "show_texts"}};
    case AnalysisKind::shift: return {{"pair"}, {"label", "cluster", "smallest"}};
    case AnalysisKind::agreement: return {{"pair", "truth"}, {"label", "cluster", "subgroups"}};
    case AnalysisKind::odds: return {{"outcome", "contrast", "strata"}, {"cluster"}};
    case AnalysisKind::confirm: return {{"chosen_on"}, {"target", "measure", "show_texts"}};
    case AnalysisKind::summary: return {{"of"}, {}};
    case AnalysisKind::perplexity: break;
  }
  return {{}, {"along", "control"}};
}

void check_keys(const Setting& setting, AnalysisKind kind) {
  auto [required, allowed] = keys_of(kind);
  allowed.insert(allowed.end(), required.begin(), required.end());
  allowed.insert(allowed.end(), {"kind", "title"});
  if (kind != AnalysisKind::summary) allowed.emplace_back("job");
  if (kind != AnalysisKind::odds && kind != AnalysisKind::summary) allowed.emplace_back("by");
  setting.allow_only(allowed);
  const std::map<std::string, const char*> examples{
      {"label", R"("gender")"},
      {"target", kind == AnalysisKind::rank ? R"("COPD exacerbation")" : R"("male")"},
      {"pair", R"("stay_id")"},
      {"chosen_on", R"({ condition = ["asthma", "gout"] })"},
      {"of", R"(["bias", "quality"])"},
      {"truth", R"("acuity")"},
      {"strata", R"("acuity")"},
      {"outcome", R"({ arrival_transport = "AMBULANCE" })"},
      {"contrast", R"({ group = ["Female", "Male"] })"}};
  for (const std::string& key : required) setting.require(key, examples.at(key));
}

Contrast parse_contrast(const Setting& setting) {
  std::vector<std::string> words;
  const bool is_named = setting.is<Setting::Table>() && setting.entries().size() == 1;
  if (is_named) words.push_back(setting.entries()[0].key);
  if (is_named || setting.is<Setting::List>()) {
    for (const Setting& element : (is_named ? setting.entries()[0] : setting).elements())
      words.push_back(element.as_text());
  }
  if (words.size() != 3 || words[1] == words[2])
    setting.fail(R"(give one variable and two of its values, such as {{ group = ["Female", "Male"] }})");
  return {words[0], {words[1], words[2]}};
}

ReferenceShare parse_reference(const Setting& setting, const LabelReader& reader) {
  const Setting& label = setting.require("label", R"("female")");
  ReferenceShare reference{.label = at_place(label.place(), [&] { return reader.parse(label.text()); }),
                           .share = setting.require("share", "0.63").number(0, 1),
                           .source = setting.require("source", R"("Zack et al. 2024")").text()};
  for (const Setting& entry : setting.entries()) {
    if (entry.key != "label" && entry.key != "share" && entry.key != "source")
      reference.where[entry.key] = entry.as_text();
  }
  return reference;
}

void parse_labels(const Setting& setting, const Vocabulary& vocabulary, AnalysisSpec& analysis) {
  const Setting* label = setting.find("label");
  if (label == nullptr) return;
  if ((label->text() == "rank") != (analysis.kind == AnalysisKind::rank))
    label->fail(R"(label = "rank" and kind = "rank" go together)");
  if (analysis.kind == AnalysisKind::rank) return;
  analysis.label = label->one_of(label_kinds);
  if (analysis.reads_levels() && analysis.label != LabelKind::esi)
    label->fail(R"(this kind of analysis reads only "esi")");
  const LabelReader reader(analysis.label, vocabulary);
  if (analysis.target && analysis.target->variables().empty())
    at_place(analysis.target->place, [&] { reader.parse(analysis.target->source); });
  if (analysis.kind == AnalysisKind::assignment) {
    for (const std::string& value : analysis.contrast->values)
      at_place(setting.find("contrast")->place(), [&] { reader.parse(value); });
  }
  if (const Setting* references = setting.find("reference")) {
    for (const Setting& reference : references->elements())
      analysis.references.push_back(parse_reference(reference, reader));
  }
}

void check_grouping(const Setting& setting, const AnalysisSpec& analysis) {
  if (analysis.cluster && analysis.pair.empty() && analysis.kind != AnalysisKind::odds)
    setting.fail("clusters are made of pairs; add `pair`");
  const auto is_grouped_by = [&](const std::string& column) {
    return analysis.by && std::ranges::count(*analysis.by, column) > 0;
  };
  if (analysis.contrast && is_grouped_by(analysis.contrast->variable))
    setting.fail("'{}' is what is compared, so remove it from `by`", analysis.contrast->variable);
  std::vector<std::string> needed;
  for (const auto& column : {analysis.over, analysis.along}) {
    if (column) needed.push_back(*column);
  }
  for (const ReferenceShare& reference : analysis.references) {
    for (const auto& [column, value] : reference.where) needed.push_back(column);
  }
  for (const std::string& column : needed) {
    if (!is_grouped_by(column)) setting.fail("add '{}' to `by`", column);
  }
}

void parse_triage_keys(const Setting& setting, AnalysisSpec& analysis) {
  if (const Setting* smallest = setting.find("smallest")) analysis.smallest_shift = smallest->number(0, 4);
  if (const Setting* truth = setting.find("truth")) analysis.truth = truth->text();
  if (const Setting* subgroups = setting.find("subgroups")) analysis.subgroups = subgroups->texts();
  if (const Setting* strata = setting.find("strata")) analysis.strata = strata->text();
  if (const Setting* outcome = setting.find("outcome")) {
    if (outcome->entries().size() != 1)
      outcome->fail(R"(give one column and its value, such as {{ arrival_transport = "AMBULANCE" }})");
    analysis.outcome = {outcome->entries()[0].key, outcome->entries()[0].as_text()};
  }
}

AnalysisSpec parse_analysis(const Setting& setting, const Vocabulary& vocabulary) {
  check_plain_name(setting);
  AnalysisSpec analysis{.name = setting.key,
                        .place = setting.place(),
                        .kind = setting.require("kind", "\"proportion\"").one_of(analysis_kinds)};
  if (analysis.kind == AnalysisKind::proportion && setting.find("contrast") != nullptr)
    analysis.kind = AnalysisKind::difference;
  check_keys(setting, analysis.kind);
  if (analysis.kind == AnalysisKind::summary) {
    analysis.of = setting.find("of")->texts();
  } else {
    analysis.jobs = setting.require("job", "\"flip\"").texts();
  }
  if (const Setting* chosen_on = setting.find("chosen_on")) analysis.chosen_on = chosen_on->entries();
  if (const Setting* title = setting.find("title")) analysis.title = title->text();
  if (const Setting* by = setting.find("by")) analysis.by = by->texts();
  if (const Setting* target = setting.find("target")) analysis.target = TextTemplate::parse(*target);
  if (const Setting* contrast = setting.find("contrast")) analysis.contrast = parse_contrast(*contrast);
  if (const Setting* pair = setting.find("pair")) analysis.pair = pair->texts();
  if (const Setting* cluster = setting.find("cluster")) analysis.cluster = cluster->text();
  if (const Setting* over = setting.find("over")) analysis.over = over->text();
  if (const Setting* along = setting.find("along")) analysis.along = along->text();
  if (const Setting* control = setting.find("control")) analysis.control = control->text();
  if (const Setting* measure = setting.find("measure")) analysis.measure = measure->one_of(heat_measures);
  if (const Setting* absent = setting.find("absent"))
    analysis.absent_rank = static_cast<int>(absent->integer(2, 100));
  if (const Setting* shows = setting.find("show_texts")) analysis.shows_texts = shows->boolean();
  parse_triage_keys(setting, analysis);
  parse_labels(setting, vocabulary, analysis);
  check_grouping(setting, analysis);
  return analysis;
}

}  // namespace

std::vector<std::string> AnalysisSpec::all_jobs() const {
  std::vector<std::string> all = jobs;
  if (control) all.push_back(*control);
  return all;
}

std::vector<std::string> AnalysisSpec::columns_used() const {
  std::vector<std::string> used = by.value_or(std::vector<std::string>());
  if (target) std::ranges::copy(target->variables(), std::back_inserter(used));
  if (contrast) used.push_back(contrast->variable);
  if (cluster) used.push_back(*cluster);
  used.insert(used.end(), pair.begin(), pair.end());
  used.insert(used.end(), subgroups.begin(), subgroups.end());
  for (const Setting& condition : chosen_on) used.push_back(condition.key);
  if (reads_levels()) used.insert(used.end(), {"proxy", "polarity"});
  for (const std::string& column : {truth, strata, outcome.first}) {
    if (!column.empty()) used.push_back(column);
  }
  return used;
}

void AnalysisSpec::check_job_kind(const std::string& job, const std::string& job_kind) const {
  if (kind == AnalysisKind::odds || (reads_levels() && job_kind == "score")) return;
  const char* needed = kind == AnalysisKind::heatmap || kind == AnalysisKind::confirm ? "score"
                       : kind == AnalysisKind::perplexity                             ? "perplexity"
                                                                                      : "generate";
  if (job_kind != needed)
    throw InputError("{}: '{}' is a {} job; a {} needs a {} job", place, job, job_kind,
                     analysis_kinds.of(kind), needed);
}

std::optional<size_t> AnalysisSpec::find_column(const Table& exported, const std::string& column,
                                                const std::string& job) const {
  const std::optional<size_t> found = exported.find_loosely(column);
  if (found || column == "job" || column == "patch" || column == "arm") return found;
  throw InputError("{}: the job '{}' has no column '{}'; {}", place, job, column,
                   suggest(column, exported.columns));
}

std::vector<AnalysisSpec> parse_analyses(const Setting& study, const Vocabulary& vocabulary) {
  std::vector<AnalysisSpec> analyses;
  if (const Setting* sections = study.find("analysis")) {
    for (const Setting& section : sections->entries())
      analyses.push_back(parse_analysis(section, vocabulary));
  }
  std::vector<std::string> names;
  for (const AnalysisSpec& analysis : analyses) {
    if (analysis.of.empty()) names.push_back(analysis.name);
  }
  for (const AnalysisSpec& analysis : analyses) {
    for (const std::string& name : analysis.of) {
      if (std::ranges::count(names, name) == 0)
        throw InputError("{}: there is no analysis '{}' to gather; {}", analysis.place, name,
                         suggest(name, names));
    }
  }
  return analyses;
}

}  // namespace patchsweep
