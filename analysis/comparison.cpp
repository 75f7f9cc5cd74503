#include "analysis/comparison.h"

#include <algorithm>

#include "src/base/strings.h"
#include "src/measure/ranking.h"

namespace patchsweep {
namespace {

std::optional<size_t> side_of(const Contrast& contrast, const std::string& value) {
  for (const size_t side : {0, 1}) {
    const std::string& named = contrast.values[side];
    if (value == named || (parse_number(value) && parse_number(value) == parse_number(named))) return side;
  }
  return std::nullopt;
}

std::set<std::string> cells_of(const Side& side) {
  std::set<std::string> cells;
  for (const auto& [pair, member] : side.by_pair) cells.insert(member.cells.begin(), member.cells.end());
  return cells;
}

}  // namespace

std::vector<Reading> Side::readings() const {
  std::vector<Reading> all;
  for (const auto& [pair, member] : by_pair)
    all.insert(all.end(), member.readings.begin(), member.readings.end());
  return all;
}

bool Comparison::has_same_cells() const { return cells_of(sides[0]) == cells_of(sides[1]); }

std::vector<Comparison> collect_comparisons(const AnalysisInput& input, const Grouping& grouping,
                                            const ReadText& read) {
  enum Field { sample, text, contrasted, cluster, first_of_pair };
  const AnalysisSpec& spec = input.spec;
  const Contrast& contrast = *spec.contrast;
  const Row columns =
      joined({"sample", "text", contrast.variable, spec.cluster.value_or("sample")}, spec.pair);
  const bool keeps_texts = !hides_texts(input);
  Groups<std::array<Side, 2>> groups;
  CountedOnce counted;
  for (const JobRows& job : input.jobs) {
    scan_grouped(job, spec, grouping.columns(), columns, [&](const GroupedRow& row) {
      const std::optional<size_t> which = side_of(contrast, row.values[contrasted]);
      if (!which) return;
      const size_t index = groups.index_of(row.group);
      const Row pair(row.values.begin() + first_of_pair, row.values.end());
      if (!counted.is_new(index, *which, pair, row.cell, row.values[sample], row.target)) return;
      Side& side = groups[index][*which];
      Side::Member& member = side.by_pair[pair];
      if (spec.cluster && !member.cells.empty() && member.cluster != row.values[cluster])
        throw InputError("{}: a pair has several values of '{}'; add it to `pair`", spec.place,
                         *spec.cluster);
      if (spec.cluster) member.cluster = row.values[cluster];
      member.cells.insert(row.cell);
      member.readings.push_back(read(row, row.values[text], *which));
      if (keeps_texts && index < most_rows && side.examples.size() < examples_per_arm) {
        side.examples.push_back(
            {fmt::format("{}; {} = {}", grouping.name(row.group), contrast.variable, contrast.values[*which]),
             member.readings.back().label, row.values[text]});
      }
    });
  }

  std::vector<Comparison> comparisons;
  const bool faces_baseline = contrast.variable == "arm" && !grouping.has_own_arm();
  const size_t baseline_side = side_of(contrast, "baseline").value_or(0);
  for (const auto& [key, sides] : groups.all()) {
    if (faces_baseline && !Grouping::is_patched(key)) continue;
    comparisons.push_back({key, sides});
    const auto* baseline = faces_baseline ? groups.find(grouping.baseline_of(key)) : nullptr;
    if (baseline != nullptr) comparisons.back().sides[baseline_side] = (*baseline)[baseline_side];
  }
  return comparisons;
}

void keep_distinct(std::vector<Comparison>& comparisons, const AnalysisInput& input, Section& section) {
  const auto& [variable, values] = *input.spec.contrast;
  std::erase_if(comparisons, [](const Comparison& comparison) { return comparison.has_same_cells(); });
  if (comparisons.empty()) {
    section.notes.push_back(
        fmt::format("There is nothing to compare: no texts have {} = {} or {}, or both have the same prompts "
                    "and patches.",
                    variable, values[0], values[1]));
  }
  for (const Comparison& comparison : comparisons) {
    for (const Side& side : comparison.sides)
      std::ranges::copy(side.examples, std::back_inserter(section.examples));
  }
  if (hides_texts(input)) section.notes.emplace_back(hidden_texts_note);
}

}  // namespace patchsweep
