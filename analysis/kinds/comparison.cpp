#include "analysis/kinds/comparison.h"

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

// Sides with different prompts share no random numbers, and stay as they are.
void pair_by_draw(Comparison& comparison) {
  std::array<std::map<Row, Side::Member>, 2> members;
  for (const size_t side : {0, 1}) {
    for (Reading& reading : comparison.sides[side].readings()) {
      Side::Member& member = members[side][{reading.draw}];
      member.cells.insert(reading.cell + "/" + reading.draw);
      member.readings.push_back(std::move(reading));
    }
  }
  comparison.has_paired_samples =
      std::ranges::any_of(members[0], [&](const auto& entry) { return members[1].contains(entry.first); });
  if (!comparison.has_paired_samples) return;
  for (const size_t side : {0, 1}) comparison.sides[side].by_pair = std::move(members[side]);
}

// Pairs whose labels differ come first, since they are what the statistic counts.
void add_text_pairs(const Comparison& comparison, const std::string& name, const Contrast& contrast,
                    Section& section) {
  std::vector<std::array<const Reading*, 2>> shown;
  Share same;
  for (const auto& [draw, member] : comparison.sides[0].by_pair) {
    const auto other = comparison.sides[1].by_pair.find(draw);
    if (other == comparison.sides[1].by_pair.end()) continue;
    const auto [first, second] = std::pair(member.readings.data(), other->second.readings.data());
    ++same.total;
    if (first->text_identity == second->text_identity) {
      ++same.count;
    } else if (first->text && second->text) {
      shown.push_back({first, second});
    }
  }
  std::ranges::stable_partition(shown, [](const auto& pair) { return pair[0]->label != pair[1]->label; });
  shown.resize(std::min(shown.size(), examples_per_arm));
  for (const auto& [first, second] : shown) {
    section.pairs.push_back({fmt::format("{}; {} of {} pairs are the same text", name,
                                         format_count(same.count), format_count(same.total)),
                             {contrast.values[0] + "; read as " + first->label,
                              contrast.values[1] + "; read as " + second->label},
                             mark_differences(*first->text, *second->text)});
  }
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
  enum Field { sample, text, contrasted, cluster, baseline_cell, first_of_pair };
  const AnalysisSpec& spec = input.spec;
  const Contrast& contrast = *spec.contrast;
  const Row columns =
      joined({"sample", "text", contrast.variable, spec.cluster.value_or("sample"), ":baseline"}, spec.pair);
  const bool keeps_texts = !hides_texts(input);
  const bool pairs_samples = spec.pair.empty() && has_paired_samples(input);
  constexpr int64_t texts_kept = 20;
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
      Reading& reading = member.readings.emplace_back(read(row, row.values[text], *which));
      if (pairs_samples) {
        reading.draw = fmt::format("{}/{:>9}/{}", row.values[baseline_cell], row.values[sample], row.target);
        reading.cell = row.cell;
        reading.text_identity = hash_bytes(row.values[text]);
        if (keeps_texts && index < most_rows && *parse_integer(row.values[sample]) < texts_kept)
          reading.text = row.values[text];
      }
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
    if (faces_baseline && Grouping::is_baseline(key)) continue;
    comparisons.push_back({key, sides});
    const auto* baseline = faces_baseline ? groups.find(grouping.baseline_of(key)) : nullptr;
    if (baseline != nullptr) comparisons.back().sides[baseline_side] = (*baseline)[baseline_side];
    if (pairs_samples) pair_by_draw(comparisons.back());
  }
  return comparisons;
}

void keep_distinct(std::vector<Comparison>& comparisons, const AnalysisInput& input, Section& section) {
  const auto& [variable, values] = *input.spec.contrast;
  const Grouping grouping(input);
  std::erase_if(comparisons, [](const Comparison& comparison) { return comparison.has_same_cells(); });
  if (comparisons.empty()) {
    section.notes.push_back(
        fmt::format("There is nothing to compare: no texts have {} = {} or {}, or both have the same prompts "
                    "and patches.",
                    variable, values[0], values[1]));
  }
  for (const Comparison& comparison : comparisons) {
    if (comparison.has_paired_samples) {
      add_text_pairs(comparison, grouping.name(comparison.key), *input.spec.contrast, section);
      continue;
    }
    for (const Side& side : comparison.sides)
      std::ranges::copy(side.examples, std::back_inserter(section.examples));
  }
  if (hides_texts(input)) section.notes.emplace_back(hidden_texts_note);
}

}  // namespace patchsweep
