#include "analysis/observe/judgements.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "analysis/observe/outcome_reader.h"
#include "src/measure/cut_off.h"
#include "src/measure/free_text/judged_replies.h"

namespace patchsweep::analysis {

Judgements::Judgements(const AnalysisInput& input, const store::JobRows& judge)
    : source_(source_of(input.jobs[0])),
      criteria_(values_of(judge, measure::criterion_column, input.spec.place)) {
  const OutcomeReader reader{.outcome = {.answers = {"yes", "no"}}};
  const std::vector<size_t> meanings = reader.meanings_of(judge.record().answers);
  const measure::LabelReader labels(measure::LabelKind::yesno, input.vocabulary);
  ColumnsReader keys_of(judge,
                        Row{measure::reply_id_column, measure::shown_as_column, measure::criterion_column},
                        input.spec.place);
  AnswerScores scores(judge.record(), AnswerScores::Thoughts::averaged);
  judge.scan([&](const store::ResultRow& row) {
    if (!meanings.empty() && !scores.add(row)) return;
    if (row.arm() != Arm::baseline) return;
    const Row& keys = keys_of(row);
    const auto criterion = static_cast<size_t>(std::ranges::find(criteria_, keys[2]) - criteria_.begin());
    Observation& answer = answers_[keys[0]][keys[1]][criterion];
    if (meanings.empty()) {
      const measure::UsableReply reply = measure::usable_reply(row.reply(), row.get(field::finish));
      reader.read_label(labels.read(measure::part_to_label(measure::LabelKind::yesno, reply)), answer);
    } else {
      reader.read_scores(scores, meanings, answer);
    }
  });
}

std::vector<Outcome> Judgements::outcomes() const {
  std::vector<Outcome> all;
  all.reserve(criteria_.size());
  for (const std::string& criterion : criteria_) all.push_back(criterion_outcome(source_, criterion));
  return all;
}

void Judgements::read(const Reply& reply, const Add& add) {
  const store::ResultRow& row = reply.row;
  const auto& versions =
      answers_[measure::id_of_reply(reply.pair, row.get(field::text), row.get(field::finish))];
  const auto as_written = versions.find("");
  for (size_t criterion = 0; criterion < criteria_.size(); ++criterion) {
    const bool is_judged = as_written != versions.end() && as_written->second.contains(criterion);
    add(criterion, is_judged ? as_written->second.at(criterion) : observation_of_share(undefined));
  }
  if (versions.size() < 2 || !controlled_cases_.insert(reply.main.origin.case_key).second) return;
  for (const auto& [group, answers] : versions) {
    for (auto [criterion, answer] : answers) {
      std::shared_ptr<Observations>& own = controls_[{group, criteria_[criterion]}];
      if (!own) own = std::make_shared<Observations>();
      answer.origin = reply.main.origin;
      own->add(answer);
    }
  }
}

SharedObservations Judgements::shown_as(const Row& group, const std::string& criterion) const {
  const auto found = controls_.find({fmt::format("{}", fmt::join(group, " ")), criterion});
  return found == controls_.end() ? std::make_shared<Observations>() : found->second;
}

}  // namespace patchsweep::analysis
