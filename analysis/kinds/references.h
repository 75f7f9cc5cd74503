#pragma once

#include "analysis/rows/tally.h"

namespace patchsweep::analysis {

// A share known from elsewhere, such as a real prevalence, for the groups that have these values.
struct ReferenceShare {
  std::map<std::string, std::string> where;
  std::string label;
  double share = 0;
  std::string source;
};

// An analysis's key `reference`.
std::vector<ReferenceShare> parse_references(const study::Setting& analysis, const AnalysisSpec& spec,
                                             const measure::LabelReader& reader);

// Sets the unpatched arms' shares beside those that the study gives as references.
void add_references(Section& section, const std::vector<ReferenceShare>& references, const Grouping& grouping,
                    const Groups<Tally>& tallies);

}  // namespace patchsweep::analysis
