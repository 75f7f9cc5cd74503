#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "analysis/curves.h"
#include "analysis/interval_figure.h"
#include "analysis/numerals.h"
#include "src/base/strings.h"
#include "src/measure/ranking.h"

namespace patchsweep {
namespace {

constexpr const char* control_arm = "control";

struct Texts {
  std::vector<double> perplexities;
  int64_t unscored = 0;
};

// The control's patched cells are one arm for each subject that the jobs have.
Groups<Texts> collect(const AnalysisInput& input, const Grouping& grouping) {
  enum Field { sample, perplexity };
  Groups<Texts> arms;
  CountedOnce counted;
  const auto add_job = [&](const JobRows& job, bool is_control) {
    scan_grouped(job, input.spec, grouping.columns(), {"sample", "perplexity"}, [&](const GroupedRow& row) {
      if (is_control && !row.is_patched) return;
      Row key = is_control ? grouping.baseline_of(row.group) : row.group;
      if (is_control && arms.find(key) == nullptr) return;
      if (is_control) key.back() = control_arm;
      const size_t index = arms.index_of(key);
      if (!counted.is_new(index, row.cell, row.values[sample])) return;
      if (const auto value = parse_number(row.values[perplexity])) {
        arms[index].perplexities.push_back(*value);
      } else {
        ++arms[index].unscored;
      }
    });
  };
  for (const JobRows& job : input.jobs) add_job(job, false);
  if (input.control) add_job(*input.control, true);
  return arms;
}

std::string finding(const std::string& subject, const std::vector<CurvePoint>& arms) {
  std::vector<std::string> clauses;
  std::vector<double> patched;
  for (const CurvePoint& arm : arms) {
    if (!Grouping::is_patched(arm.key)) {
      clauses.push_back(fmt::format("{} {}", two_places(arm.value),
                                    arm.level.empty() ? "without a patch" : "for the control"));
    } else if (!std::isnan(arm.value)) {
      patched.push_back(arm.value);
    }
  }
  if (!patched.empty()) {
    const auto [low, high] = std::ranges::minmax(patched);
    clauses.push_back((patched.size() == 1 ? two_places(low) : span_of({low, high}, two_places)) +
                      " with a patch");
  }
  return fmt::format("{}he mean perplexity is {}.", subject.empty() ? "T" : "For " + subject + ", t",
                     fmt::join(clauses, ", "));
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
    section.tables[0].numbers.rows.push_back(joined(
        key, {std::to_string(summary.count), std::to_string(texts.unscored), exact(summary.mean),
              exact(summary.deviation), exact(interval.low), exact(interval.high), exact(summary.median)}));
    section.tables[0].summary.rows.push_back(
        {grouping.subject(key), level.empty() ? grouping.arm(key) : level, format_count(summary.count),
         two_places(summary.mean), two_places(summary.deviation), span_of(interval, two_places),
         two_places(summary.median), format_count(texts.unscored)});
  }

  std::vector<CurvePoint> points;
  IntervalFigure figure{
      .title = "Mean perplexity, with its 95% interval", .axis = "perplexity", .unit = Unit::plain};
  for (const auto& [key, own] : subjects.all()) {
    section.findings.push_back(finding(grouping.subject(key), own));
    points.insert(points.end(), own.begin(), own.end());
    for (const CurvePoint& arm : own) {
      if (figure.entries.size() < most_rows)
        figure.entries.push_back({grouping.subject(key),
                                  arm.level.empty() ? grouping.arm(arm.key) : arm.level, arm.value,
                                  arm.interval, two_places(arm.value)});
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
