#include "analysis/heat_panels.h"

#include <algorithm>
#include <array>

#include "src/base/strings.h"
#include "src/store/schema.h"

namespace patchsweep {
namespace {

enum Field { item, item_row, layer, token, token_text, token_role, answer, logprob, rewrite };

struct Scored {
  std::string identity;
  std::vector<int> layers;
  double score;
};

struct ItemToken {
  std::string role;
  std::string text;
  std::vector<Scored> cells;
};

struct GrowingPanel {
  HeatPanel panel;
  std::string item;  // the one being read
  std::map<std::vector<int>, ItemToken> by_position;
  CountedOnce counted;

  void finish_item() {
    constexpr std::array roles{"prompt", "before", "first", "middle", "last", "after", "prefill"};
    std::map<std::string, int64_t> seen;
    bool counts = false;
    for (const auto& [positions, place] : by_position) {
      const HeatLineKey key{static_cast<size_t>(std::ranges::find(roles, place.role) - roles.begin()),
                            place.role, seen[place.role]++};
      HeatLine& line =
          panel.lines.try_emplace(key, place.role, format_set(positions), place.text).first->second;
      if (line.position != format_set(positions)) line.position.clear();
      if (line.text != place.text) line.text.clear();
      for (const Scored& cell : place.cells) {
        if (!counted.is_new(cell.identity, cell.layers)) continue;
        line.by_layer[cell.layers].add(cell.score);
        counts = true;
      }
    }
    panel.items += counts ? 1 : 0;
    by_position.clear();
  }
};

// Spans differ in length, so over several items all their middle tokens are one line.
void join_middles(HeatPanel& panel) {
  const auto is_later_middle = [](const auto& entry) {
    return entry.first.role == "middle" && entry.first.ordinal > 0;
  };
  if (panel.items < 2) return;
  for (auto& entry : panel.lines) {
    if (entry.first.role == "middle") entry.second.position = entry.second.text = "";
    if (!is_later_middle(entry)) continue;
    HeatLine& joined = panel.lines.at({entry.first.role_order, "middle", 0});
    for (const auto& [layers, mean] : entry.second.by_layer) {
      joined.by_layer[layers].sum += mean.sum;
      joined.by_layer[layers].count += mean.count;
    }
  }
  std::erase_if(panel.lines, is_later_middle);
}

// Where items differ in an answer, it goes by the name that the study gives it.
void name_answer(std::string& name, const std::string& answer_text, const std::string& as_written) {
  name = name.empty() || name == answer_text ? answer_text : as_written;
}

class Collector {
 public:
  explicit Collector(const AnalysisInput& input)
      : spec_(input.spec),
        wants_difference_(spec_.measure == HeatMeasure::logit_difference),
        hides_text_(hides_texts(input)) {}

  void add_job(const JobRows& job, const std::vector<std::string>& by) {
    const std::vector<std::string>& answers = job.record().answers;
    if (wants_difference_ && answers.size() < 2)
      throw InputError("{}: a logit difference needs two answers, and '{}' has one", spec_.place,
                       job.record().name);
    const std::vector<std::string> columns{"item",   JobRows::item_row, "layer",
                                           "token",  "token_text",      "token_role",
                                           "answer", "logprob",         "rewrite_score"};
    std::vector<GroupedRow> cell(answers.size());
    scan_grouped(job, spec_, by, columns, [&](const GroupedRow& row) {
      const size_t index = static_cast<size_t>(*parse_integer(row.values[item_row])) % cell.size();
      cell[index] = row;
      if (index + 1 == cell.size()) add_cell(job.record(), cell);
    });
  }

  HeatPanels finish() {
    HeatPanels done{.undefined = undefined_};
    for (size_t index = 0; index < panels_.all().size(); ++index) {
      panels_[index].finish_item();
      join_middles(panels_[index].panel);
      done.all.emplace_back(panels_.all()[index].first, std::move(panels_[index].panel));
    }
    return done;
  }

 private:
  // `cell` has a row for each answer. An item's baseline comes before its other cells.
  void add_cell(const JobRecord& job, const std::vector<GroupedRow>& cell) {
    const auto is_wanted = [&](const GroupedRow& row) {
      return !spec_.target || trim(row.values[answer]) == trim(row.target);
    };
    const auto wanted = std::ranges::find_if(cell, is_wanted);
    if (wanted == cell.end()) return;
    const Row& values = wanted->values;
    const size_t rival = wanted == cell.begin() && cell.size() > 1 ? 1 : 0;
    const std::string current = job.name + "/" + values[item];
    const double lead = *parse_number(values[logprob]) - *parse_number(cell[rival].values[logprob]);
    if (!wanted->is_patched) {
      baseline_ = {current, lead};
      return;
    }
    GrowingPanel& growing = panels_[wanted->group];
    if (growing.item != current) growing.finish_item();
    growing.item = current;
    name_answer(growing.panel.answer, values[answer], spec_.target ? spec_.target->source : job.answers[0]);
    name_answer(growing.panel.rival, cell[rival].values[answer], job.answers[rival]);
    ItemToken& place =
        growing.by_position
            .try_emplace(parse_set(values[token]), values[token_role], hides_text_ ? "" : values[token_text])
            .first->second;
    std::optional<double> score = parse_number(values[rewrite]);
    if (wants_difference_)
      score = baseline_.first == current ? std::optional(lead - baseline_.second) : std::nullopt;
    if (score) place.cells.push_back({wanted->cell, parse_set(values[layer]), *score});
    undefined_ += score ? 0 : 1;
  }

  const AnalysisSpec& spec_;
  bool wants_difference_;
  bool hides_text_;
  Groups<GrowingPanel> panels_;
  std::pair<std::string, double> baseline_;  // an item, and its answer's lead over the rival
  int64_t undefined_ = 0;
};

}  // namespace

HeatPanels collect_heat_panels(const AnalysisInput& input, const std::vector<std::string>& by) {
  Collector collector(input);
  for (const JobRows& job : input.jobs) collector.add_job(job, by);
  return collector.finish();
}

}  // namespace patchsweep
