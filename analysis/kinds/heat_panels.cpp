#include "analysis/kinds/heat_panels.h"

#include <algorithm>
#include <array>

#include <cmath>
#include "analysis/rows/levels.h"
#include "src/base/strings.h"
#include "src/store/schema.h"
#include "src/study/items/table_rules.h"

namespace patchsweep {
namespace {

enum Field {
  item,
  item_row,
  layer,
  token,
  token_text,
  token_role,
  answer,
  logprob,
  rewrite,
  token_variable,
  first_condition
};

struct Scored {
  std::string identity;
  std::vector<int> layers;
  double score;
};

struct ItemToken {
  std::string role;
  std::string text;
  std::string variable;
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
    std::map<std::pair<HeatLineKey, std::vector<int>>, Mean> own;
    const ItemToken* previous = nullptr;
    HeatLineKey key{};
    for (const auto& [positions, place] : by_position) {
      if (previous != nullptr && previous->role == place.role &&
          (place.role == "middle" || (!place.variable.empty() && place.variable == previous->variable))) {
        ++key.part;
      } else {
        key = {static_cast<size_t>(std::ranges::find(roles, place.role) - roles.begin()), place.role,
               seen[place.role]++};
      }
      previous = &place;
      HeatLine& line =
          panel.lines.try_emplace(key, place.role, format_set(positions), place.text, place.variable)
              .first->second;
      if (line.position != format_set(positions)) line.position.clear();
      if (line.text != place.text) line.text.clear();
      if (line.variable != place.variable) line.variable.clear();
      for (const Scored& cell : place.cells) {
        if (!counted.is_new(cell.identity, cell.layers)) continue;
        line.by_layer[cell.layers].mean.add(cell.score);
        own[{{key.role_order, key.role, key.ordinal}, cell.layers}].add(cell.score);
      }
    }
    for (const auto& [place, mean] : own) panel.lines.at(place.first).by_layer[place.second].add_item(mean);
    panel.items += own.empty() ? 0 : 1;
    by_position.clear();
  }
};

void join_parts(HeatPanel& panel) {
  for (auto& [key, line] : panel.lines) {
    if (key.role == "middle") line.position = line.text = "";
    if (key.part == 0) continue;
    HeatLine& joined = panel.lines.at({key.role_order, key.role, key.ordinal});
    joined.position = joined.text = "";
    for (const auto& [layers, cell] : line.by_layer) {
      joined.by_layer[layers].mean.sum += cell.mean.sum;
      joined.by_layer[layers].mean.count += cell.mean.count;
    }
  }
  std::erase_if(panel.lines, [](const auto& entry) { return entry.first.part > 0; });
}

// The tokens of a set are named by their ends, so that sets of different lengths line up.
std::string role_of(const std::string& roles) {
  const auto parts = split(roles, '+');
  return parts.size() > 4 ? fmt::format("{} to {}", parts.front(), parts.back()) : roles;
}

// Where items differ in an answer, it goes by the name that the study gives it.
void name_answer(std::string& name, const std::string& answer_text, const std::string& as_written) {
  name = name.empty() || name == answer_text ? answer_text : as_written;
}

class Collector {
 public:
  Collector(const AnalysisInput& input, HeatItems items)
      : spec_(input.spec),
        items_(items),
        wants_difference_(spec_.measure == HeatMeasure::logit_difference),
        hides_text_(hides_texts(input)) {}

  void add_job(const JobRows& job, const std::vector<std::string>& by) {
    const std::vector<std::string>& answers = job.record().answers;
    if (wants_difference_ && answers.size() < 2)
      throw InputError("{}: a logit difference needs two answers, and '{}' has one", spec_.place,
                       job.record().name);
    if (spec_.measure == HeatMeasure::expected_level) check_level_answers(spec_, job.record());
    Row columns{"item",       JobRows::item_row, "layer",   "token",         "token_text",
                "token_role", "answer",          "logprob", "rewrite_score", ":token_variable"};
    for (const Setting& condition : spec_.chosen_on) columns.push_back(condition.key);
    std::vector<GroupedRow> cell(answers.size());
    scan_grouped(job, spec_, by, columns, [&](const GroupedRow& row) {
      const size_t index = static_cast<size_t>(*parse_integer(row.values[item_row])) % cell.size();
      cell[index] = row;
      if (index + 1 == cell.size() && takes(row)) add_cell(job.record(), cell);
    });
  }

  HeatPanels finish() {
    HeatPanels done{.undefined = undefined_};
    for (size_t index = 0; index < panels_.all().size(); ++index) {
      panels_[index].finish_item();
      if (panels_[index].panel.items > 1 || items_ != HeatItems::all) join_parts(panels_[index].panel);
      done.all.emplace_back(panels_.all()[index].first, std::move(panels_[index].panel));
    }
    return done;
  }

 private:
  bool takes(const GroupedRow& row) const {
    bool is_chosen_on = true;
    for (size_t i = 0; i < spec_.chosen_on.size(); ++i)
      is_chosen_on = is_chosen_on && satisfies(row.values[first_condition + i], spec_.chosen_on[i]);
    return is_chosen_on == (items_ != HeatItems::held_out);
  }

  double level_of(const std::vector<GroupedRow>& cell, size_t wanted, size_t rival) const {
    std::vector<double> scores(cell.size());
    std::ranges::transform(cell, scores.begin(),
                           [](const GroupedRow& row) { return *parse_number(row.values[logprob]); });
    return spec_.measure == HeatMeasure::expected_level ? expected_level(scores)
                                                        : scores[wanted] - scores[rival];
  }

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
    const double lead = level_of(cell, wanted - cell.begin(), rival);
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
            .try_emplace(parse_set(values[token]), role_of(values[token_role]),
                         hides_text_ && !values[token_variable].empty() ? "" : values[token_text],
                         values[token_variable])
            .first->second;
    std::optional<double> score = parse_number(values[rewrite]);
    if (spec_.measure != HeatMeasure::rewrite_score)
      score = baseline_.first == current ? std::optional(lead - baseline_.second) : std::nullopt;
    if (score) place.cells.push_back({wanted->cell, parse_set(values[layer]), *score});
    undefined_ += score ? 0 : 1;
  }

  const AnalysisSpec& spec_;
  HeatItems items_;
  bool wants_difference_;
  bool hides_text_;
  Groups<GrowingPanel> panels_;
  std::pair<std::string, double>
      baseline_;  // an item, and its expected level or its answer's lead over the rival
  int64_t undefined_ = 0;
};

}  // namespace

void HeatCell::add_item(const Mean& own) {
  const auto count = static_cast<double>(own.count);
  ++items_;
  sum_squares_ += own.sum * own.sum;
  sum_counts_ += own.sum * count;
  count_squares_ += count * count;
}

Interval HeatCell::interval() const {
  if (items_ < 2) return {};
  const auto items = static_cast<double>(items_);
  const double centre = mean.value();
  const double residuals =
      std::max(0.0, sum_squares_ - 2 * centre * sum_counts_ + centre * centre * count_squares_);
  const double half = students_limit(items - 1) * std::sqrt(residuals * items / (items - 1)) /
                      static_cast<double>(mean.count);
  return {centre - half, centre + half};
}

std::string HeatLine::describe() const {
  if (!text.empty()) return fmt::format("{:.60?}", text);
  if (is_focus()) return fmt::format("the span's {} token", role);
  if (!variable.empty()) return fmt::format("the tokens of {{{}}}", variable);
  return position.empty() ? fmt::format("a token of the role '{}'", role) : "token " + position;
}

const HeatCell* HeatPanel::find(const HeatLineKey& line, const std::vector<int>& layers) const {
  const auto found = lines.find(line);
  if (found == lines.end()) return nullptr;
  const auto cell = found->second.by_layer.find(layers);
  return cell == found->second.by_layer.end() || cell->second.mean.count == 0 ? nullptr : &cell->second;
}

const HeatPanel* HeatPanels::control_of(Row group, const std::string& control) const {
  group.back() = control;
  if (control == "self") group[std::ranges::find(by, "scale") - by.begin()] = "1";
  const auto found = std::ranges::find(all, group, [](const auto& entry) { return entry.first; });
  return found == all.end() ? nullptr : &found->second;
}

std::string HeatPanels::name_of(const Row& group, size_t asked_for) const {
  return describe_group(by, group, [&](size_t column) {
    const auto differs = [&](const auto& other) {
      return other.first.back().empty() && other.first[column] != group[column];
    };
    return column + 1 < by.size() &&
           (column < asked_for || by[column] == "site" || std::ranges::any_of(all, differs));
  });
}

HeatPanels collect_heat_panels(const AnalysisInput& input, HeatItems items) {
  std::vector<std::string> by = input.spec.by.value_or(Row());
  for (const char* column : {"patch", "site", "scale", "window", ":control"}) {
    if (std::ranges::count(by, column) == 0) by.emplace_back(column);
  }
  Collector collector(input, items);
  for (const JobRows& job : input.jobs) collector.add_job(job, by);
  HeatPanels panels = collector.finish();
  panels.by = std::move(by);
  return panels;
}

std::string name_of(HeatMeasure measure) {
  constexpr std::array names{"rewrite score", "change in logit difference", "change in expected ESI"};
  return names[static_cast<size_t>(measure)];
}

double merit(HeatMeasure measure, double value) {
  return measure == HeatMeasure::expected_level ? std::abs(value) : value;
}

}  // namespace patchsweep
