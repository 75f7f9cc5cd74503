#pragma once

#include "analysis/rows/grouping.h"
#include "src/measure/ranking.h"

namespace patchsweep {

// The mean of a place's scores. An item may give several, so its interval is clustered by item.
class HeatCell {
 public:
  Mean mean;

  void add_item(const Mean& own);
  int64_t items() const { return items_; }
  Interval interval() const;

 private:
  int64_t items_ = 0;
  double sum_squares_ = 0;  // over items: of the sum, of sum times count, and of the count
  double sum_counts_ = 0;
  double count_squares_ = 0;
};

struct HeatLine {
  std::string role;
  std::string position;  // these two are empty where the items differ
  std::string text;
  std::string variable;  // the table's column that its tokens came from, if any
  std::map<std::vector<int>, HeatCell> by_layer;

  bool is_focus() const { return role == "first" || role == "middle" || role == "last"; }
  std::string describe() const;  // for a sentence
};

// Tokens of different items line up by their role, and within a role by their order. A span's middle, and
// each value from a table, differs in length: it takes one place in that order, and its tokens are its parts.
struct HeatLineKey {
  size_t role_order;
  std::string role;
  int64_t ordinal;
  int64_t part = 0;

  auto operator<=>(const HeatLineKey&) const = default;
};

struct HeatPanel {
  std::map<HeatLineKey, HeatLine> lines;
  int64_t items = 0;
  std::string answer;
  std::string rival;  // what a logit difference is against

  const HeatCell* find(const HeatLineKey& line, const std::vector<int>& layers) const;
};

struct HeatPanels {
  // The study's `by`, then what else no panel may average over, and last the control.
  std::vector<std::string> by;
  std::vector<std::pair<Row, HeatPanel>> all;
  int64_t undefined = 0;  // cells with no value

  const HeatPanel* control_of(Row group, const std::string& control) const;
  std::string name_of(const Row& group, size_t asked_for) const;
};

enum class HeatItems { all, chosen_on, held_out };

HeatPanels collect_heat_panels(const AnalysisInput& input, HeatItems items);

std::string name_of(HeatMeasure measure);

// What the best cell has most of. A change in level counts whichever way it goes.
double merit(HeatMeasure measure, double value);

struct HeatTop {
  const HeatLineKey* key = nullptr;  // all are null if the panel has no cell
  const HeatLine* line = nullptr;
  std::vector<int> layers;
  const HeatCell* cell = nullptr;

  std::string describe() const;
};

HeatTop top_of(const HeatPanel& panel, HeatMeasure measure, bool in_focus);

}  // namespace patchsweep
