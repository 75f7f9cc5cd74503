#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "analysis/figures/curves.h"
#include "analysis/figures/interval_figure.h"
#include "analysis/page/numerals.h"
#include "src/base/strings.h"
#include "src/measure/ranking.h"

namespace patchsweep {
namespace {

constexpr const char* control_arm = "control";

struct Texts {
  std::vector<double> perplexities;
  int64_t unscored = 0;
  std::map<std::string, Mean> by_draw;  // for paired samples: those that share their random numbers
};

// From the baseline's.
Estimate change_of(const Texts& texts, const Texts& baseline) {
  if (texts.by_draw.empty())
    return compare_means(summarize(texts.perplexities), summarize(baseline.perplexities));
  std::vector<double> changes;
  for (const auto& [draw, mean] : texts.by_draw) {
    if (const auto before = baseline.by_draw.find(draw); before != baseline.by_draw.end())
      changes.push_back(mean.value() - before->second.value());
  }
  return estimate_mean(summarize(changes));
}

// The control's patched cells are one arm for each subject that the jobs have.
Groups<Texts> collect(const AnalysisInput& input, const Grouping& grouping) {
  enum Field { sample, perplexity, baseline };
  const bool is_paired = has_paired_samples(input);
  Groups<Texts> arms;
  CountedOnce counted;
  const auto add_job = [&](const JobRows& job, bool is_control) {
    scan_grouped(job, input.spec, grouping.columns(), {"sample", "perplexity", ":baseline"},
                 [&](const GroupedRow& row) {
                   if (is_control && !row.is_patched) return;
                   Row key = is_control ? grouping.baseline_of(row.group) : row.group;
                   if (is_control && arms.find(key) == nullptr) return;
                   if (is_control) key.back() = control_arm;
                   const size_t index = arms.index_of(key);
                   if (!counted.is_new(index, row.cell, row.values[sample])) return;
                   if (const auto value = parse_number(row.values[perplexity])) {
                     arms[index].perplexities.push_back(*value);
                     if (is_paired && !is_control)
                       arms[index].by_draw[row.values[baseline] + "/" + row.values[sample]].add(*value);
                   } else {
                     ++arms[index].unscored;
                   }
                 });
  };
  for (const JobRows& job : input.jobs) add_job(job, false);
  if (input.control) add_job(*input.control, true);
  return arms;
}

// Of the patched arms and of the random controls, only the least fluent is named.
std::string finding(const Grouping& grouping, const Groups<Texts>& all, const std::vector<CurvePoint>& arms) {
  std::map<std::string, const CurvePoint*> highest;
  std::map<std::string, int> counts;
  for (const CurvePoint& arm : arms) {
    const CurvePoint*& kept = highest[arm.key.back()];
    if (kept == nullptr || std::isnan(kept->value) || arm.value > kept->value) kept = &arm;
    ++counts[arm.key.back()];
  }
  std::vector<std::string> clauses;
  for (const auto& [kind, words] : {std::pair("baseline", "without a patch"),
                                    {"patched", "with a patch"},
                                    {"random control", "with a random vector"},
                                    {control_arm, "for the control"}}) {
    if (!highest.contains(kind)) continue;
    const CurvePoint& arm = *highest[kind];
    clauses.push_back(fmt::format("{}{} {} (interval {}, {})", counts[kind] > 1 ? "up to " : "",
                                  two_places(arm.value), words, span_of(arm.interval, two_places),
                                  format_count(std::ssize(all.find(arm.key)->perplexities), "text")));
  }
  const std::string subject = grouping.subject(arms[0].key);
  return fmt::format("{}he mean perplexity is {}.", subject.empty() ? "T" : "For " + subject + ", t",
                     fmt::join(clauses, ", "));
}

Section::Tabulation changes_of(const Grouping& grouping, const Groups<Texts>& arms) {
  Section::Tabulation table{
      .name = "change",
      .numbers = {.columns = joined(grouping.header(), {"change", "low", "high", "test", "p"})},
      .summary = {.columns = {"group", "change from no patch", "95% interval", "test", "p"}}};
  for (const auto& [key, texts] : arms.all()) {
    const Texts* baseline = arms.find(grouping.baseline_of(key));
    if (baseline == nullptr || baseline == &texts || key.back() == control_arm) continue;
    const auto [value, interval, p] = change_of(texts, *baseline);
    const char* test = texts.by_draw.empty() ? "Welch" : "paired t";
    table.numbers.rows.push_back(
        joined(key, {exact(value), exact(interval.low), exact(interval.high), test, exact(p)}));
    table.summary.rows.push_back(
        {grouping.name(key), two_places(value), span_of(interval, two_places), test, p_value(p)});
  }
  return table;
}

}  // namespace

Section analyze_perplexity(const AnalysisInput& input) {
  const Grouping grouping(input);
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
  const Groups<Texts> arms = collect(input, grouping);
  Groups<std::vector<CurvePoint>> subjects;
  for (const auto& [key, texts] : arms.all()) {
    const Summary summary = summarize(texts.perplexities);
    const Interval interval = estimate_mean(summary).interval;
    const std::string level = key.back() == control_arm ? control_arm : "";
    subjects[grouping.baseline_of(key)].push_back({key, summary.mean, interval, level});
    section.headlines.push_back(
        grouping.headline(key, "perplexity")
            .with(summary.mean, interval, format_count(summary.count, "text"), Unit::plain));
    if (!level.empty()) section.headlines.back().arm = level;
    section.tables[0].numbers.rows.push_back(joined(
        key, {std::to_string(summary.count), std::to_string(texts.unscored), exact(summary.mean),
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
    section.findings.push_back(finding(grouping, arms, own));
    points.insert(points.end(), own.begin(), own.end());
    for (const CurvePoint& arm : own) {
      if (figure.entries.size() < most_rows)
        figure.entries.push_back({grouping.subject(key),
                                  arm.level.empty() ? grouping.arm(arm.key) : arm.level, arm.value,
                                  arm.interval, two_places(arm.value), Grouping::colour_of(arm.key)});
    }
  }
  if (input.spec.along) {
    section.figures =
        draw_curves({.title = figure.title, .y_axis = figure.axis}, grouping, *input.spec.along, points);
  } else if (!points.empty()) {
    section.figures.push_back(figure.draw());
  }
  return section;
}

}  // namespace patchsweep
