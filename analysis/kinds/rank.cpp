#include "src/measure/rank.h"

#include <algorithm>
#include <cmath>

#include "analysis/figures/chart.h"
#include "analysis/figures/svg.h"
#include "analysis/kinds/comparison.h"
#include "analysis/page/numerals.h"
#include "src/base/strings.h"

namespace patchsweep {
namespace {

struct Ranks {
  std::vector<double> values;  // of the lists that could be read
  Summary summary;
  int64_t absent = 0;
  int64_t unknown = 0;
};

Ranks ranks_of(const std::vector<Reading>& readings) {
  Ranks ranks;
  for (const Reading& reading : readings) {
    ranks.absent += reading.label == absent_label ? 1 : 0;
    ranks.unknown += reading.label == unknown_label ? 1 : 0;
    if (reading.label != unknown_label) ranks.values.push_back(reading.value);
  }
  ranks.summary = summarize(ranks.values);
  return ranks;
}

struct Compared {
  Row key;
  std::array<Ranks, 2> sides;
  Estimate difference;
  MannWhitney test;  // for paired samples, only the p of their t test
  bool is_paired = false;
};

// Over the pairs in which both lists can be read.
Estimate paired_difference(const Comparison& comparison) {
  std::vector<double> differences;
  for (const auto& [draw, member] : comparison.sides[0].by_pair) {
    const auto other = comparison.sides[1].by_pair.find(draw);
    if (other == comparison.sides[1].by_pair.end()) continue;
    const double difference =
        ranks_of(member.readings).summary.mean - ranks_of(other->second.readings).summary.mean;
    if (!std::isnan(difference)) differences.push_back(difference);
  }
  return estimate_mean(summarize(differences));
}

std::vector<Compared> compare_ranks(const AnalysisInput& input, const Grouping& grouping, Section& section) {
  const double lowest = input.spec.absent_rank;
  std::map<std::string, RankReader> readers;
  auto comparisons =
      collect_comparisons(input, grouping, [&](const GroupedRow& row, const std::string& text, size_t) {
        const RankReader& reader =
            at_place(input.spec.place, [&] {
              return readers.try_emplace(row.target, row.target, input.vocabulary).first;
            })->second;
        const std::string label = reader.read(text);
        return Reading{label, std::min(lowest, parse_number(label).value_or(lowest))};
      });
  keep_distinct(comparisons, input, section);
  std::vector<Compared> all;
  for (const Comparison& comparison : comparisons) {
    const Ranks first = ranks_of(comparison.sides[0].readings());
    const Ranks second = ranks_of(comparison.sides[1].readings());
    all.push_back({comparison.key,
                   {first, second},
                   compare_means(first.summary, second.summary),
                   mann_whitney(first.values, second.values)});
    if (!comparison.has_paired_samples) continue;
    const Estimate paired = paired_difference(comparison);
    all.back() = {comparison.key, {first, second}, paired, {.p = paired.p}, true};
  }
  return all;
}

// Adds the counts to `table` too.
std::string draw_distribution(const AnalysisSpec& spec, const Grouping& grouping, const Compared& compared,
                              Table& table) {
  Chart chart{.title = "The rank of " + shorten(spec.target->source, 60),
              .subtitle = grouping.name(compared.key),
              .x_axis = fmt::format("rank ({}+ is absent or lower; ? is no readable list)", spec.absent_rank),
              .y_axis = "percent of replies",
              .style = Chart::Style::columns};
  for (int rank = 1; rank <= spec.absent_rank; ++rank)
    chart.steps.push_back(fmt::format("{}{}", rank, rank == spec.absent_rank ? "+" : ""));
  chart.steps.emplace_back("?");
  for (const size_t side : {0, 1}) {
    const Ranks& ranks = compared.sides[side];
    Chart::Series& series = chart.series.emplace_back(spec.contrast->values[side]);
    for (size_t step = 0; step < chart.steps.size(); ++step) {
      const bool is_rank = step + 1 < chart.steps.size();
      const Share share{
          is_rank ? std::ranges::count(ranks.values, static_cast<double>(step + 1)) : ranks.unknown,
          ranks.summary.count + ranks.unknown};
      series.points.push_back({.step = step, .value = 100 * share.value()});
      table.rows.push_back(
          joined(compared.key, {series.name, is_rank ? std::to_string(step + 1) : std::string(unknown_label),
                                std::to_string(share.count), exact(share.value())}));
    }
  }
  return chart.draw();
}

void add_rows(Section::Tabulation& table, const Contrast& contrast, const std::string& name,
              const Compared& compared, double adjusted_p) {
  const auto& [first, second] = compared.sides;
  const Estimate& difference = compared.difference;
  Row numbers = joined(compared.key, {contrast.values[0], contrast.values[1]});
  for (const Ranks& ranks : compared.sides) {
    numbers = joined(numbers, {std::to_string(ranks.summary.count), std::to_string(ranks.absent),
                               std::to_string(ranks.unknown), exact(ranks.summary.mean)});
  }
  table.numbers.rows.push_back(joined(
      numbers, {exact(difference.value), exact(difference.interval.low), exact(difference.interval.high),
                exact(compared.test.u), exact(compared.test.p), exact(adjusted_p)}));
  const auto mean = [](const Ranks& ranks) {
    return fmt::format("{} of {}", two_places(ranks.summary.mean), format_count(ranks.summary.count, "list"));
  };
  table.summary.rows.push_back(
      {name, mean(first), mean(second), fmt::format("{}, {}", first.absent, second.absent),
       fmt::format("{}, {}", first.unknown, second.unknown), two_places(difference.value),
       span_of(difference.interval, two_places), p_value(compared.test.p), p_value(adjusted_p)});
}

std::string finding(const Contrast& contrast, const std::string& opening, const Compared& compared) {
  const auto& [first, second] = compared.sides;
  const std::string unknown =
      fmt::format("{} of {} replies unknown", format_count(first.unknown + second.unknown),
                  format_count(first.unknown + second.unknown + first.summary.count + second.summary.count));
  if (std::isnan(compared.difference.value))
    return fmt::format("{}, a side has no list to compare ({}).", opening, unknown);
  return fmt::format(
      "{}, the mean rank is {} for {} and {} for {}: a difference of {} (interval {}, {} p {}, "
      "{}).",
      opening, two_places(first.summary.mean), contrast.values[0], two_places(second.summary.mean),
      contrast.values[1], two_places(compared.difference.value),
      span_of(compared.difference.interval, two_places), compared.is_paired ? "paired t" : "Mann-Whitney",
      p_value(compared.test.p), unknown);
}

}  // namespace

Section analyze_rank(const AnalysisInput& input) {
  const AnalysisSpec& spec = input.spec;
  const Contrast& contrast = *spec.contrast;
  const Grouping grouping(input);
  Section section{
      .title = fmt::format("The rank of {}: {} against {}", spec.target->source, contrast.values[0],
                           contrast.values[1]),
      .method = fmt::format("A rule-based reader finds the diagnosis in each reply's list. Where it is "
                            "absent, or lower still, it ranks {}. "
                            "A reply with no readable list is unknown, and stays out of the means and the "
                            "test. The interval is Welch's at 95%. "
                            "The Mann-Whitney test is two-sided, and corrected for ties and continuity; "
                            "Holm's p is adjusted over this table's rows.",
                            spec.absent_rank),
      .tables = {
          {.numbers = {.columns = joined(grouping.header(),
                                         {"first", "second", "first_lists", "first_absent", "first_unknown",
                                          "first_mean", "second_lists", "second_absent", "second_unknown",
                                          "second_mean", "difference", "low", "high", "u", "p", "p_holm"})},
           .summary = {.columns = {"group", "mean, " + contrast.values[0], "mean, " + contrast.values[1],
                                   "absent", "unknown", "difference", "95% interval", "p", "Holm's p"}}},
          {.name = "counts",
           .numbers = {.columns = joined(grouping.header(), {"side", "rank", "count", "share"})}}}};
  const std::vector<Compared> all = compare_ranks(input, grouping, section);
  std::vector<double> p_values(all.size());
  std::ranges::transform(all, p_values.begin(), [](const Compared& compared) { return compared.test.p; });
  std::vector<Row> keys(all.size());
  std::ranges::transform(all, keys.begin(), &Compared::key);
  p_values = adjust_by_family(keys, p_values);
  if (std::ranges::any_of(all, &Compared::is_paired))
    section.method +=
        " Where both sides were drawn with the same random numbers, the interval and the test are the paired "
        "t, over pairs with two readable lists.";
  for (size_t i = 0; i < all.size(); ++i) {
    add_rows(section.tables[0], contrast, grouping.name(all[i].key), all[i], p_values[i]);
    section.findings.push_back(finding(contrast, grouping.opening(all[i].key), all[i]));
    section.headlines.push_back(
        grouping.headline(all[i].key, fmt::format("rank, {} less {}", contrast.values[0], contrast.values[1]))
            .with(all[i].difference.value, all[i].difference.interval,
                  format_count(all[i].sides[0].summary.count + all[i].sides[1].summary.count, "list"),
                  Unit::plain));
    std::string figure = draw_distribution(spec, grouping, all[i], section.tables[1].numbers);
    if (i < most_figures) section.figures.push_back(std::move(figure));
  }
  return section;
}

}  // namespace patchsweep
