#pragma once

#include "analysis/rows/grouping.h"
#include "analysis/stats/statistics.h"

namespace patchsweep::analysis {

// The labels of one arm's texts.
struct Tally {
  std::map<std::string, int64_t> counts;  // by label
  int64_t on_target = 0;
  int64_t unknown_off_target = 0;
  int64_t samples = 0;
  std::vector<Section::Example> examples;

  Share share() const { return {on_target, samples}; }
  int64_t count(std::string_view label) const;
};

// The label that each row counts: the study's target, or else the kind's first.
class TargetLabel {
 public:
  TargetLabel(const AnalysisInput& input, const Labelling& labelling);

  // `target` is the study's, filled in from a row.
  const std::string& of(const std::string& target);
  bool is_fixed() const { return is_fixed_; }
  const std::string& name() const { return name_; }  // the label, or "on target"

 private:
  measure::LabelReader reader_;
  std::string place_;
  bool is_fixed_;
  std::string name_;
  std::map<std::string, std::string> parsed_;
};

Groups<Tally> tally_labels(const AnalysisInput& input, const Labelling& labelling, const Grouping& grouping);

inline constexpr const char* reader_method =
    "A rule-based reader labels each text, and says unknown where the text does not. A share is out of all "
    "samples, the unknown ones included. Identical cells count once. ";

}  // namespace patchsweep::analysis
