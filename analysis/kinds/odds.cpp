#include <algorithm>
#include <cmath>

#include "analysis/figures/interval_figure.h"
#include "analysis/figures/svg.h"
#include "analysis/page/numerals.h"
#include "analysis/rows/grouping.h"
#include "analysis/stats/odds_ratio.h"
#include "src/base/strings.h"

namespace patchsweep {
namespace {

struct Sample {
  std::vector<OddsUnit> units;
  std::map<std::string, size_t> strata;  // by name
  int64_t without_stratum = 0;
};

// This is a fact about the table, so it is read from there, and holds for an unfinished run too.
Sample sample_of(const AnalysisSpec& spec, const JobRows& job) {
  const Row names{spec.outcome.first, spec.contrast->variable, spec.strata,
                  spec.cluster.value_or(spec.strata)};
  const auto table = std::ranges::find_if(job.axes(), [&](const Table& axis) {
    return std::ranges::all_of(names,
                               [&](const std::string& name) { return axis.find_loosely(name).has_value(); });
  });
  if (table == job.axes().end())
    throw InputError(
        "{}: no one table of '{}' has the outcome, the contrast, the strata and the cluster; name columns of "
        "one",
        spec.place, job.record().name);
  std::array<size_t, 4> columns{};
  std::ranges::transform(names, columns.begin(),
                         [&](const std::string& name) { return *table->find_loosely(name); });
  const auto [outcome, group, stratum, cluster] = columns;
  Sample sample;
  std::map<std::string, size_t> clusters;
  for (const Row& row : table->rows) {
    const auto& values = spec.contrast->values;
    const auto side =
        std::ranges::find(values, lower(row[group]), [](const std::string& value) { return lower(value); });
    if (side == values.end()) continue;
    if (row[stratum].empty() || row[outcome].empty()) {
      ++sample.without_stratum;
      continue;
    }
    sample.units.push_back(
        {.stratum = sample.strata.try_emplace(row[stratum], sample.strata.size()).first->second,
         .cluster = spec.cluster ? clusters.try_emplace(row[cluster], clusters.size()).first->second
                                 : sample.units.size(),
         .side = static_cast<size_t>(side - values.begin()),
         .has_outcome = lower(row[outcome]) == lower(spec.outcome.second)});
  }
  return sample;
}

struct Stratum {
  std::string name;  // empty for all of them, pooled
  std::array<Share, 2> shares;
  std::array<Interval, 2> clustered;
  OddsRatio odds;
};

Stratum measure(std::string name, const std::vector<OddsUnit>& units) {
  Stratum stratum{.name = std::move(name), .odds = pooled_odds_ratio(units)};
  for (const size_t side : {0, 1}) {
    std::map<size_t, std::vector<double>> by_cluster;
    for (const OddsUnit& unit : units) {
      if (unit.side != side) continue;
      stratum.shares[side] = {stratum.shares[side].count + (unit.has_outcome ? 1 : 0),
                              stratum.shares[side].total + 1};
      by_cluster[unit.cluster].push_back(unit.has_outcome ? 1 : 0);
    }
    std::vector<std::vector<double>> clusters;
    clusters.reserve(by_cluster.size());
    for (auto& [cluster, values] : by_cluster) clusters.push_back(std::move(values));
    stratum.clustered[side] = estimate_clustered_mean(clusters).interval;
  }
  // Counts in one stratum may be small, so its test is the exact one.
  if (!stratum.name.empty()) stratum.odds.plain.p = compare_shares(stratum.shares[0], stratum.shares[1]).p;
  return stratum;
}

std::vector<Stratum> strata_of(const Sample& sample) {
  std::vector<Stratum> strata;
  for (const auto& [name, index] : sample.strata) {
    std::vector<OddsUnit> own;
    std::ranges::copy_if(sample.units, std::back_inserter(own),
                         [&](const OddsUnit& unit) { return unit.stratum == index; });
    strata.push_back(measure(name, own));
  }
  strata.push_back(measure("", sample.units));
  return strata;
}

Section::Tabulation empty_table(const AnalysisSpec& spec) {
  Row columns{"stratum"};
  for (const char* side : {"first", "second"}) {
    for (const char* suffix : {"", "_count", "_total", "_low", "_high", "_plain_low", "_plain_high"})
      columns.push_back(std::string(side) + suffix);
  }
  return {.numbers = {.columns = joined(columns, {"odds_ratio", "low", "high", "plain_low", "plain_high",
                                                  "plain_p", "plain_p_holm"})},
          .summary = {.columns = {spec.strata, spec.contrast->values[0], spec.contrast->values[1],
                                  "odds ratio", "95% interval", "plain interval", "plain p", "Holm's p"}}};
}

}  // namespace

Section analyze_odds(const AnalysisInput& input) {
  const AnalysisSpec& spec = input.spec;
  const auto& sides = spec.contrast->values;
  const Sample sample = sample_of(spec, input.jobs[0]);
  const std::vector<Stratum> strata = strata_of(sample);
  const std::string outcome = fmt::format("{} = {}", spec.outcome.first, spec.outcome.second);
  Section section{
      .title = fmt::format("The odds of {}: {} against {}", outcome, sides[0], sides[1]),
      .method = fmt::format("This describes the table's rows, and not the model. The pooled ratio is Mantel "
                            "and Haenszel's; a ratio of 0 or without bound is left out. "
                            "Intervals are at 95%{}. The plain ones, in grey, and the tests treat rows as "
                            "independent: Wilson's for shares, Woolf's and "
                            "Fisher's in a stratum, and Robins-Breslow-Greenland's and "
                            "Cochran-Mantel-Haenszel's when pooled. Holm's p is adjusted over the strata.",
                            spec.cluster ? ", clustered by " + *spec.cluster : ""),
      .tables = {empty_table(spec)}};
  std::vector<double> p_values(strata.size());
  std::ranges::transform(strata, p_values.begin(), [](const Stratum& stratum) {
    return stratum.name.empty() ? undefined : stratum.odds.plain.p;
  });
  p_values = holm_adjusted(std::move(p_values));
  IntervalFigure shares{.title = "Share with " + outcome, .axis = "share of rows"};
  IntervalFigure ratios{.title = fmt::format("Odds ratio, {} over {}", sides[0], sides[1]),
                        .axis = "odds ratio (log scale)",
                        .unit = Unit::ratio};
  for (size_t i = 0; i < strata.size(); ++i) {
    const auto& [name, counts, clustered, odds] = strata[i];
    const std::string label = name.empty() ? "pooled" : fmt::format("{} {}", spec.strata, shorten(name, 30));
    Row numbers{name};
    Row summary{label};
    for (const size_t side : {0, 1}) {
      const Interval wilson = wilson_interval(counts[side]);
      numbers = joined(numbers, {sides[side], std::to_string(counts[side].count),
                                 std::to_string(counts[side].total), exact(clustered[side].low),
                                 exact(clustered[side].high), exact(wilson.low), exact(wilson.high)});
      summary.push_back(fmt::format("{} ({} of {})", percent(counts[side].value()),
                                    format_count(counts[side].count), format_count(counts[side].total)));
      if (i < most_rows)
        shares.entries.push_back(
            {label, sides[side], counts[side].value(), clustered[side], summary.back(), side, wilson});
    }
    const auto& [ratio, plain, p] = odds.plain;
    section.tables[0].numbers.rows.push_back(
        joined(numbers, {exact(ratio), exact(odds.clustered.low), exact(odds.clustered.high),
                         exact(plain.low), exact(plain.high), exact(p), exact(p_values[i])}));
    section.tables[0].summary.rows.push_back(
        joined(summary, {two_places(ratio), span_of(odds.clustered, two_places), span_of(plain, two_places),
                         p_value(p), p_value(p_values[i])}));
    if (i < most_rows)
      ratios.entries.push_back({"", label, ratio, odds.clustered, two_places(ratio), 4, plain});
  }
  section.figures = {shares.draw(), ratios.draw()};
  const OddsRatio& pooled = strata.back().odds;
  section.findings.push_back(std::isnan(pooled.plain.value)
                                 ? fmt::format("The {} are too few for an odds ratio of {}.",
                                               format_count(std::ssize(sample.units), "row"), outcome)
                                 : fmt::format("At equal {}, the odds of {} are {} times as high for {} as "
                                               "for {} (interval {}, plain {}, {}).",
                                               spec.strata, outcome, two_places(pooled.plain.value), sides[0],
                                               sides[1], span_of(pooled.clustered, two_places),
                                               span_of(pooled.plain.interval, two_places),
                                               format_count(std::ssize(sample.units), "row")));
  if (sample.without_stratum > 0)
    section.notes.push_back(fmt::format("Left out for an empty {} or {}: {}.", spec.strata,
                                        spec.outcome.first, format_count(sample.without_stratum, "row")));
  return section;
}

}  // namespace patchsweep
