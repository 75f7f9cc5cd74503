#pragma once

#include "analysis/observe/replies.h"

// How often the items of a capture job use each expert.

namespace patchsweep::analysis {

// The items on one side of a contrast, in one layer.
class ExpertUse {
 public:
  // Counts one token. A router gives a weight of 0 to the experts that it does not choose.
  void add(const Origin& origin, std::span<const float> weights);

  size_t experts() const { return cases_.empty() ? 0 : cases_.begin()->second.chosen.size(); }

  // For each case, the share of its tokens that go to this expert.
  Sample shares_of(size_t expert) const;

 private:
  struct Case {
    Origin origin;
    int64_t tokens = 0;
    std::vector<int32_t> chosen;  // by expert
  };

  std::map<uint64_t, Case> cases_;
};

// By layer, and then by the side of the contrast.
using ExpertsOfGroup = std::map<int, std::array<ExpertUse, 2>>;

void check_is_router(const AnalysisSpec& spec, const std::string& job, const std::string& site);

// Throws unless the jobs capture the site `router`.
Groups<ExpertsOfGroup> observe_experts(const AnalysisInput& input, const Grouping& grouping,
                                       const Design& design);

}  // namespace patchsweep::analysis
