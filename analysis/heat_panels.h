#pragma once

#include "analysis/grouping.h"
#include "src/measure/ranking.h"

namespace patchsweep {

struct HeatLine {
  std::string role;
  std::string position;  // these two are empty where the items differ
  std::string text;
  std::map<std::vector<int>, Mean> by_layer;

  bool is_focus() const { return role == "first" || role == "middle" || role == "last"; }
};

// Tokens of different items line up by their role, and within a role by their order.
struct HeatLineKey {
  size_t role_order;
  std::string role;
  int64_t ordinal;

  auto operator<=>(const HeatLineKey&) const = default;
};

struct HeatPanel {
  std::map<HeatLineKey, HeatLine> lines;
  int64_t items = 0;
  std::string answer;
  std::string rival;  // what a logit difference is against
};

struct HeatPanels {
  std::vector<std::pair<Row, HeatPanel>> all;
  int64_t undefined = 0;  // cells with no value
};

HeatPanels collect_heat_panels(const AnalysisInput& input, const std::vector<std::string>& by);

}  // namespace patchsweep
