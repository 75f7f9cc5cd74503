#include "analysis/observe/heat_panels.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "analysis/observe/answer_scores.h"
#include "analysis/observe/growing_panel.h"
#include "analysis/observe/swapped_prompts.h"
#include "src/base/strings.h"
#include "src/measure/rewrite_score.h"

namespace patchsweep::analysis {
namespace {

// The tokens of a set are named by their ends, so that sets of different lengths line up.
std::string role_of(const std::string& roles) {
  const auto parts = split(roles, '+');
  return parts.size() > 4 ? fmt::format("{} to {}", parts.front(), parts.back()) : roles;
}

// Where items differ in an answer, it goes by the name that the study gives it.
void name_answer(std::string& name, const std::string& answer_text, const std::string& as_written) {
  if (name != answer_text) name = name.empty() ? answer_text : as_written;
}

// Tells whether an item meets all of `chosen_on`.
class ItemFilter {
 public:
  ItemFilter(const store::JobRows& job, const std::vector<study::Condition>& conditions,
             const std::string& place) {
    for (const study::Condition& condition : conditions) {
      const ColumnReader& column = columns_.emplace_back(job, ColumnName(condition.column()), place);
      conditions_.push_back(column.axis() == nullptr
                                ? condition
                                : condition.respelled_for(*column.axis(), column.column_of_axis()));
    }
  }

  bool holds(const store::ResultRow& row) const {
    for (size_t i = 0; i < conditions_.size(); ++i) {
      if (!conditions_[i].holds(columns_[i](row))) return false;
    }
    return true;
  }

 private:
  std::vector<ColumnReader> columns_;
  std::vector<study::Condition> conditions_;
};

class PanelCollector {
 public:
  // For `recovered`, scores are divided by the mean gaps of these panels, unless that is null.
  PanelCollector(const AnalysisInput& input, const HeatSettings& settings, HeatItems items,
                 const Groups<HeatPanel>* with_gaps)
      : spec_(input.spec),
        settings_(settings),
        items_(items),
        hides_text_(input.hides_texts()),
        with_gaps_(with_gaps) {}

  void add_job(const store::JobRows& job, const Grouping& grouping) {
    const size_t answers = job.record().answers.size();
    if (compares_answers(settings_.measure) && answers < 2)
      throw InputError("{}: a logit difference needs two answers, and '{}' has one", spec_.place,
                       job.record().name);
    if (settings_.measure == HeatMeasure::expected_level)
      check_level_answers(spec_, job.record().name, job.record().answers);
    if (settings_.measure == HeatMeasure::recovered) swapped_.emplace(job, spec_.place);
    const ItemFilter chosen_on(job, settings_.chosen_on, spec_.place);
    TargetReader target_of(job, settings_.target, spec_.place);
    const OriginReader origin_of(job, spec_);
    // A cell has a row for each answer, and counts once the last of them is read.
    CellAnswers cell{.texts = Row(answers)};
    AnswerScores scores(job.record(), AnswerScores::Thoughts::averaged);
    grouping.scan(job, [&](const store::ResultRow& row, const GroupKey& group) {
      const size_t answer = row.address().row % answers;
      if (answer == 0) cell.wanted.reset();
      cell.texts[answer] = row.get(field::answer);
      if (!cell.wanted && (!settings_.target || trim(cell.texts[answer]) == trim(target_of(row)))) {
        cell.wanted = answer;
        if (job.record().thoughts == 0) cell.rewrite_score = row.get(field::rewrite_score);
        cell.group = group;
      }
      if (!scores.add(row)) return;
      cell.logprobs = scores.log_probabilities();
      if (cell.wanted && chosen_on.holds(row) == (items_ != HeatItems::held_out))
        add_cell(job, row, cell, origin_of);
    });
  }

  void finish(HeatPanels& done) {
    done.undefined = undefined_;
    for (size_t index = 0; index < panels_.all().size(); ++index) {
      GrowingPanel& growing = panels_.at(index);
      growing.finish_item();
      if (growing.panel.items > 1 || items_ != HeatItems::all) join_parts(growing.panel);
      done.panels[panels_.all()[index].first] = std::move(growing.panel);
    }
  }

 private:
  struct CellAnswers {
    Row texts;
    std::vector<double> logprobs;

    // Of the first answer that is the target.
    std::optional<size_t> wanted;
    std::optional<double> rewrite_score;  // a job with thoughts stores none
    GroupKey group;
  };

  // An answer's probability is that of all its spellings, unless the other answer is one of them.
  static double log_probability_of(const CellAnswers& cell, size_t answer, size_t other) {
    if (cell.texts.size() <= 2) return cell.logprobs[answer];
    const auto is_spelling = [&, own = lower(trim(cell.texts[answer]))](size_t index) {
      return lower(trim(cell.texts[index])) == own;
    };
    if (is_spelling(other)) return cell.logprobs[answer];
    double times_as_likely = 0;
    for (size_t index = 0; index < cell.texts.size(); ++index) {
      if (is_spelling(index)) times_as_likely += std::exp(cell.logprobs[index] - cell.logprobs[answer]);
    }
    return cell.logprobs[answer] + std::log(times_as_likely);
  }

  double level_of(const CellAnswers& cell, size_t wanted, size_t rival) const {
    if (settings_.measure == HeatMeasure::expected_level) return expected_level(cell.logprobs);
    if (settings_.measure != HeatMeasure::logit_difference)
      return cell.logprobs[wanted] - cell.logprobs[rival];
    return log_probability_of(cell, wanted, rival) - log_probability_of(cell, rival, wanted);
  }

  // An item's baseline comes before its other cells.
  void add_cell(const store::JobRows& job, const store::ResultRow& row, const CellAnswers& cell,
                const OriginReader& origin_of) {
    const size_t wanted = *cell.wanted;
    const size_t rival = wanted == 0 && cell.texts.size() > 1 ? 1 : 0;
    const ItemId item{&job, row.address().item};
    const double level = level_of(cell, wanted, rival);
    if (cell.group.arm == Arm::baseline) {
      baseline_item_ = item;
      baseline_level_ = level;
      baseline_logprob_ = cell.logprobs[wanted];
      return;
    }
    GrowingPanel& growing = panels_[cell.group];
    GridPoint point = row.point();
    const double gap =
        swapped_ ? swapped_->logit_difference(row, cell.texts[wanted], cell.texts[rival]) - baseline_level_
                 : undefined;
    if (growing.item != item) {
      if (baseline_item_ == item && std::isfinite(gap)) growing.panel.gap.add(std::abs(gap));
      growing.finish_item();
      growing.item = item;
      growing.origin = origin_of(row);
      // Runs of the first release did not record these.
      if (!job.record().onward_from.empty()) growing.onward_from = job.record().onward_from.at(point.patch);
    }
    const Row& written = job.record().answers;
    name_answer(growing.panel.answer, cell.texts[wanted],
                settings_.target ? settings_.target->source : written[0]);
    name_answer(growing.panel.rival, cell.texts[rival], written[rival]);

    const auto [token, is_new] = growing.by_position.try_emplace(std::move(point.tokens));
    if (is_new) {
      const std::string& variable = row.get(field::token_variable);
      token->second = {.role = role_of(row.get(field::token_role)),
                       .text = hides_text_ && !variable.empty() ? "" : row.get(field::token_text),
                       .variable = variable};
    }
    const bool has_baseline = baseline_item_ == item;
    double score = has_baseline ? level - baseline_level_ : undefined;
    if (swapped_) score = share_recovered(score, gap, cell.group);
    if (settings_.measure == HeatMeasure::rewrite_score)
      score = cell.rewrite_score.value_or(
          has_baseline ? measure::rewrite_score(baseline_logprob_, cell.logprobs[wanted]) : undefined);
    if (std::isfinite(score)) {
      token->second.cells.push_back({row.cell(), std::move(point.layers), score});
    } else {
      ++undefined_;
    }
  }

  // An item's own gap may be near 0, so all are divided by their mean. A cell's mean is then a ratio of sums.
  double share_recovered(double change, double gap, const GroupKey& group) const {
    if (with_gaps_ == nullptr || !std::isfinite(gap)) return undefined;
    return (gap < 0 ? -change : change) / with_gaps_->find(group)->gap.value();
  }

  const AnalysisSpec& spec_;
  const HeatSettings& settings_;
  HeatItems items_;
  bool hides_text_;
  const Groups<HeatPanel>* with_gaps_;
  std::optional<SwappedPrompts> swapped_;  // of the job being read, for `recovered`
  Groups<GrowingPanel> panels_;
  ItemId baseline_item_;
  double baseline_level_ = 0;    // that item's expected level, or its answer's lead over the rival
  double baseline_logprob_ = 0;  // of its answer
  int64_t undefined_ = 0;
};

}  // namespace

HeatSettings HeatSettings::parse(const study::Setting& analysis) {
  HeatSettings settings{.target = parse_target(analysis)};
  if (const study::Setting* measure = analysis.find("measure"))
    settings.measure = measure->one_of(heat_measures);
  if (const study::Setting* chosen_on = analysis.find("chosen_on"))
    settings.chosen_on = study::parse_conditions(*chosen_on);
  return settings;
}

Row HeatSettings::columns_used() const {
  Row columns = variables_of(target);
  for (const study::Condition& condition : chosen_on) columns.push_back(condition.column());
  return columns;
}

std::string HeatLine::describe() const {
  if (!set_name.empty()) return set_name;
  if (!text.empty()) return fmt::format("{:.60?}", text);
  if (is_focus()) return fmt::format("the span's {} token", role);
  if (!variable.empty())
    return fmt::format("{} of {{{}}}", has_parts ? "each of the tokens" : "one token", variable);
  return position.empty() ? fmt::format("a token of the role '{}'", role) : "token " + position;
}

const HeatCell* HeatPanel::find(const HeatLineKey& line, const std::vector<int>& layers) const {
  const auto found = lines.find(line);
  if (found == lines.end()) return nullptr;
  const auto cell = found->second.by_layer.find(layers);
  return cell == found->second.by_layer.end() || cell->second.mean.count == 0 ? nullptr : &cell->second;
}

const HeatPanel* HeatPanels::in_arm(GroupKey group, Arm arm) const {
  group.arm = arm;
  if (arm == Arm::self_control) group.values[grouping.index_of(field::scale)] = "1";
  return panels.find(group);
}

std::string HeatPanels::name_of(const GroupKey& group, size_t asked_for) const {
  return grouping.describe(group, [&](size_t column) {
    const auto differs = [&](const auto& other) {
      return other.first.arm == Arm::patched && other.first.values[column] != group.values[column];
    };
    return column < asked_for || column == grouping.index_of(field::site) ||
           std::ranges::any_of(panels.all(), differs);
  });
}

HeatPanels collect_heat_panels(const AnalysisInput& input, const HeatSettings& settings, HeatItems items) {
  // A mean over items that ran different cells would be one of the largest effects alone.
  Row by = input.spec.by.value_or(Row());
  for (const store::JobRows& job : input.jobs) {
    for (const store::ChoiceRecord& choice : job.record().choices) {
      for (const auto& [name, value] : choice.by) {
        if (choice.key == "cells" && std::ranges::count(by, name) == 0) by.push_back(name);
      }
    }
  }
  std::vector<ColumnName> columns = columns_named(by);
  columns.insert(columns.end(), {field::patch, field::site, field::scale, field::window});
  const auto collect = [&](const Groups<HeatPanel>* with_gaps) {
    HeatPanels panels{.grouping = Grouping(input, columns)};
    PanelCollector collector(input, settings, items, with_gaps);
    for (const store::JobRows& job : input.jobs) collector.add_job(job, panels.grouping);
    collector.finish(panels);
    return panels;
  };
  if (settings.measure != HeatMeasure::recovered) return collect(nullptr);
  const HeatPanels first_pass = collect(nullptr);
  return collect(&first_pass.panels);
}

std::optional<HeatTop> top_of(const HeatPanel& panel, const std::function<double(const HeatTop&)>& merit_of) {
  measure::Best<HeatTop> top;
  for (const auto& [key, line] : panel.lines) {
    for (const auto& [layers, cell] : line.by_layer) {
      const HeatTop candidate{&key, &line, &layers, &cell};
      const double own_merit = cell.mean.count > 0 ? merit_of(candidate) : undefined;
      if (!std::isnan(own_merit)) top.offer(candidate, own_merit);
    }
  }
  return top.get();
}

std::string remark_on_layer_zero(const std::vector<int>& layers) {
  if (layers != std::vector{0}) return "";
  return " A patch at layer 0 only swaps the word at that token, so it does not show where the model holds "
         "anything.";
}

std::string name_of(HeatMeasure measure) {
  constexpr std::array names{"rewrite score", "change in logit difference", "change in expected ESI",
                             "share of the gap recovered"};
  return names[static_cast<size_t>(measure)];
}

double merit(HeatMeasure measure, double value) {
  return measure == HeatMeasure::expected_level ? std::abs(value) : value;
}

}  // namespace patchsweep::analysis
