#include "analysis/rows/tally.h"

#include "src/measure/ranking.h"

namespace patchsweep {

int64_t Tally::count(std::string_view label) const {
  const auto found = counts.find(std::string(label));
  return found == counts.end() ? 0 : found->second;
}

TargetLabel::TargetLabel(const AnalysisInput& input)
    : reader_(input.spec.label, input.vocabulary),
      place_(input.spec.place),
      is_fixed_(!input.spec.target || input.spec.target->variables().empty()),
      name_(!is_fixed_          ? "on target"
            : input.spec.target ? reader_.parse(input.spec.target->source)
                                : labels_of(input.spec.label).front()) {}

const std::string& TargetLabel::of(const GroupedRow& row) {
  if (is_fixed_) return name_;
  if (!parsed_.contains(row.target))
    parsed_[row.target] = at_place(place_, [&] { return reader_.parse(row.target); });
  return parsed_[row.target];
}

Groups<Tally> tally_labels(const AnalysisInput& input, const Grouping& grouping) {
  enum Field { sample, text };
  const LabelReader reader(input.spec.label, input.vocabulary);
  TargetLabel target(input);
  const bool keeps_texts = !hides_texts(input);
  Groups<Tally> tallies;
  CountedOnce counted;
  for (const JobRows& job : input.jobs) {
    scan_grouped(job, input.spec, grouping.columns(), {"sample", "text"}, [&](const GroupedRow& row) {
      const size_t index = tallies.index_of(row.group);
      const std::string& wanted = target.of(row);
      if (!counted.is_new(index, row.cell, row.values[sample], wanted)) return;
      Tally& tally = tallies[index];
      const std::string label = reader.read(row.values[text]);
      ++tally.samples;
      ++tally.counts[label];
      tally.on_target += label == wanted ? 1 : 0;
      tally.unknown_off_target += label != wanted && label == unknown_label ? 1 : 0;
      if (keeps_texts && index < most_rows && tally.examples.size() < examples_per_arm)
        tally.examples.push_back({grouping.name(row.group), label, row.values[text]});
    });
  }
  return tallies;
}

}  // namespace patchsweep
