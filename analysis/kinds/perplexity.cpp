#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "analysis/figures/curves.h"
#include "analysis/figures/interval_figure.h"
#include "analysis/kinds/analysis.h"
#include "analysis/page/numerals.h"
#include "analysis/rows/comparison.h"
#include "src/base/strings.h"
#include "src/measure/counted_once.h"
#include "src/measure/ranking.h"

namespace patchsweep::analysis {
namespace {

constexpr const char* control_job_name = "control";

// A group of texts. The patched cells of the control job are one group for each subject that the jobs have,
// under that subject's baseline key.
struct TextsKey {
  GroupKey group;
  bool is_control_job = false;

  auto operator<=>(const TextsKey&) const = default;
};

struct Texts {
  std::vector<double> perplexities;
  int64_t unscored = 0;
  std::map<Draw, measure::Mean> by_draw;  // for paired samples
};

using TextGroups = Groups<Texts, TextsKey>;

// From the baseline's.
Estimate change_of(const Texts& texts, const Texts& baseline) {
  if (texts.by_draw.empty())
    return compare_means(summarize(texts.perplexities), summarize(baseline.perplexities));
  std::vector<double> changes;
  for (const Pair<measure::Mean>& pair : pair_up(texts.by_draw, baseline.by_draw))
    changes.push_back(pair.first.value() - pair.second.value());
  return estimate_mean(summarize(changes));
}

TextGroups collect_perplexities(const AnalysisInput& input, const Grouping& grouping) {
  TextGroups groups;
  measure::CountedOnce counted;
  const auto add = [&](const store::ResultRow& row, const TextsKey& key, bool is_paired) {
    const size_t index = groups.index_of(key);
    if (!counted.is_new(index, row.cell(), row.get(field::sample))) return;
    Texts& texts = groups.at(index);
    const double perplexity = row.get(field::perplexity);
    if (!std::isfinite(perplexity)) {
      ++texts.unscored;
      return;
    }
    texts.perplexities.push_back(perplexity);
    if (is_paired) texts.by_draw[{row.get(field::baseline), row.get(field::sample)}].add(perplexity);
  };
  const bool is_paired = input.has_paired_samples();
  for (const store::JobRows& job : input.jobs)
    grouping.scan(job,
                  [&](const store::ResultRow& row, const GroupKey& group) { add(row, {group}, is_paired); });
  if (!input.control) return groups;
  grouping.scan(*input.control, [&](const store::ResultRow& row, const GroupKey& group) {
    const GroupKey subject = grouping.baseline_of(group);
    if (group.arm != Arm::baseline && groups.find({subject}) != nullptr) add(row, {subject, true}, false);
  });
  return groups;
}

// Of the patched arms and of the random controls, only the least fluent is named.
std::string perplexity_finding(const Grouping& grouping, const TextGroups& groups,
                               const std::vector<CurvePoint>& points) {
  std::vector<std::string> clauses;
  const auto add_clause = [&](Arm arm, bool is_control_job, const char* words) {
    measure::Best<const CurvePoint*> highest;
    int count = 0;
    for (const CurvePoint& point : points) {
      if (point.key.arm != arm || point.level.empty() == is_control_job) continue;
      highest.offer(&point, std::fmax(point.value, 0));
      ++count;
    }
    if (count == 0) return;
    const CurvePoint& point = **highest.get();
    const int64_t texts = std::ssize(groups.find({point.key, is_control_job})->perplexities);
    clauses.push_back(fmt::format("{}{} {} (interval {}, {})", count > 1 ? "up to " : "",
                                  two_places(point.value), words, span_of(point.interval, two_places),
                                  format_count(texts, "text")));
  };
  add_clause(Arm::baseline, false, "without a patch");
  add_clause(Arm::patched, false, "with a patch");
  add_clause(Arm::random_control, false, "with a random vector");
  add_clause(Arm::baseline, true, "for the control");
  const std::string subject = grouping.subject(points[0].key);
  return fmt::format("{}he mean perplexity is {}.", subject.empty() ? "T" : "For " + subject + ", t",
                     fmt::join(clauses, ", "));
}

Section::Tabulation changes_of(const Grouping& grouping, const TextGroups& groups) {
  Section::Tabulation table{
      .name = "change",
      .numbers = {.columns = joined(grouping.header(), {"change", "low", "high", "test", "p"})},
      .summary = {.columns = {"group", "change from no patch", "95% interval", "test", "p"}}};
  for (const auto& [key, texts] : groups.all()) {
    const Texts* baseline = groups.find({grouping.baseline_of(key.group)});
    if (baseline == nullptr || key.group.arm == Arm::baseline) continue;
    const auto [value, interval, p] = change_of(texts, *baseline);
    const char* test = texts.by_draw.empty() ? "Welch" : "paired t";
    table.numbers.rows.push_back(joined(Grouping::cells(key.group), {exact(value), exact(interval.low),
                                                                     exact(interval.high), test, exact(p)}));
    table.summary.rows.push_back(
        {grouping.name(key.group), two_places(value), span_of(interval, two_places), test, p_value(p)});
  }
  return table;
}

class PerplexityAnalysis final : public JobAnalysis {
 public:
  PerplexityAnalysis(const study::Setting& setting, const AnalysisSpec& own, const measure::Vocabulary&)
      : JobAnalysis(own), along_(parse_grouped_column(setting, "along", spec)) {
    if (const study::Setting* control = setting.find("control")) control_ = control->text();
  }

  Needs needs() const override { return {.job_kinds = {"perplexity"}, .control_job = control_}; }

 private:
  Section make_section(const AnalysisInput& input) const override;

  std::optional<std::string> along_;    // the column of `by` that makes a curve's axis
  std::optional<std::string> control_;  // a job whose patched texts stand beside the others
};

Section PerplexityAnalysis::make_section(const AnalysisInput& input) const {
  const Grouping grouping = Grouping::by_study(input);
  const std::string& judge = input.jobs[0].record().model.name;
  Section section{
      .title = "What a patch does to the quality of the text",
      .method = fmt::format("{} reads each reply alone, after its start token; every token of the reply "
                            "counts, and no end token. "
                            "Lower is more fluent. Intervals are Student's t at 95%. A reply that is empty, "
                            "or longer than that model's "
                            "context, has no score.",
                            judge),
      .tables = {{.numbers = {.columns = joined(grouping.header(), {"texts", "unscored", "mean", "sd", "low",
                                                                    "high", "median"})},
                  .summary = {.columns = {"group", "arm", "texts", "mean", "standard deviation",
                                          "95% interval", "median", "no score"}}}}};
  const TextGroups arms = collect_perplexities(input, grouping);
  Groups<std::vector<CurvePoint>> subjects;
  for (const auto& [texts_key, texts] : arms.all()) {
    const GroupKey& key = texts_key.group;
    const Summary summary = summarize(texts.perplexities);
    const Interval interval = estimate_mean(summary).interval;
    const std::string level = texts_key.is_control_job ? control_job_name : "";
    subjects[grouping.baseline_of(key)].push_back({key, summary.mean, interval, level});
    section.headlines.push_back(
        grouping.headline(key, "perplexity")
            .with(summary.mean, interval, format_count(summary.count, "text"), Unit::plain));
    Row cells = Grouping::cells(key);
    if (texts_key.is_control_job) {
      section.headlines.back().kind.reset();
      section.headlines.back().arm = level;
      cells = joined(key.values, {level});
    }
    section.tables[0].numbers.rows.push_back(joined(
        cells, {std::to_string(summary.count), std::to_string(texts.unscored), exact(summary.mean),
                exact(summary.deviation), exact(interval.low), exact(interval.high), exact(summary.median)}));
    section.tables[0].summary.rows.push_back(
        {grouping.subject(key), level.empty() ? grouping.arm(key) : level, format_count(summary.count),
         two_places(summary.mean), two_places(summary.deviation), span_of(interval, two_places),
         two_places(summary.median), format_count(texts.unscored)});
  }

  section.tables.push_back(changes_of(grouping, arms));
  std::vector<CurvePoint> points;
  IntervalFigure figure{
      .title = "Mean perplexity, with its 95% interval", .axis = "perplexity", .unit = Unit::plain};
  for (const auto& [key, own] : subjects.all()) {
    section.findings.push_back(perplexity_finding(grouping, arms, own));
    points.insert(points.end(), own.begin(), own.end());
    for (const CurvePoint& arm : own) {
      if (figure.entries.size() < most_rows)
        figure.entries.push_back({grouping.subject(key),
                                  arm.level.empty() ? grouping.arm(arm.key) : arm.level, arm.value,
                                  arm.interval, two_places(arm.value),
                                  colour_of(arm.level.empty() ? arm.key.arm : Arm::random_control)});
    }
  }
  if (along_) {
    section.figures = draw_curves({.title = figure.title, .y_axis = figure.axis}, grouping, *along_, points);
  } else if (!points.empty()) {
    section.figures.push_back(figure.draw());
  }
  return section;
}

}  // namespace

AnalysisKind perplexity_kind() {
  return {"perplexity", {"job", "by", "along", "control"}, parse_as<PerplexityAnalysis>};
}

}  // namespace patchsweep::analysis
