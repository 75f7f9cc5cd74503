#include "analysis/observe/outcome_reader.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "analysis/observe/thought_counts.h"
#include "src/base/strings.h"
#include "src/measure/case_text.h"
#include "src/measure/cut_off.h"
#include "src/measure/rank.h"
#include "src/measure/ranked_list.h"

namespace patchsweep::analysis {

void OutcomeReader::read_label(const std::string& label, Observation& observation) const {
  const std::optional<size_t> answer = find_answer(outcome.answers, label);
  observation.shares.assign(outcome.answers.size(), answer ? 0 : undefined);
  observation.level = outcome.answers.empty() ? parse_number(label).value_or(undefined) : undefined;
  if (answer) observation.shares[*answer] = 1;
  if (answer && !levels.empty()) observation.level = levels[*answer];
  observation.unusable = answer || !std::isnan(observation.level) ? 0 : 1;
}

void OutcomeReader::read_scores(const AnswerScores& scores, const std::vector<size_t>& meanings,
                                Observation& observation) const {
  std::vector<double>& shares = observation.shares;
  const bool is_known = !std::isnan(scores.shares()[0]);
  shares.assign(outcome.answers.size(), is_known ? 0 : undefined);
  for (size_t answer = 0; answer < meanings.size(); ++answer)
    shares[meanings[answer]] += scores.shares()[answer];
  observation.level =
      levels.empty() ? undefined : std::inner_product(levels.begin(), levels.end(), shares.begin(), 0.0);
  observation.unusable = scores.outside();
  observation.doubt = scores.doubt();
}

std::vector<size_t> OutcomeReader::meanings_of(const Row& answers) const {
  std::vector<size_t> meanings;
  meanings.reserve(answers.size());
  for (const std::string& answer : answers) meanings.push_back(find_answer(outcome.answers, answer).value());
  return meanings;
}

void OutcomeReader::order_answers(std::string level_name) {
  const bool are_numbers = std::ranges::all_of(
      outcome.answers, [](const std::string& answer) { return parse_number(answer).has_value(); });
  for (const std::string& answer : outcome.answers)
    levels.push_back(are_numbers ? *parse_number(answer) : static_cast<double>(levels.size() + 1));
  outcome.level_name = std::move(level_name);
  outcome.level_unit = "levels";
  outcome.level_range = std::ranges::max(levels) - std::ranges::min(levels);
}

std::optional<size_t> find_answer(const Row& answers, std::string_view wanted) {
  const auto found = std::ranges::find(answers, lower(trim(wanted)),
                                       [](const std::string& answer) { return lower(trim(answer)); });
  return found == answers.end() ? std::nullopt : std::optional<size_t>(found - answers.begin());
}

Outcome::Source source_of(const store::JobRows& job) {
  using enum Outcome::Source;
  if (job.record().answers.empty()) return is_greedy(job) ? greedy_texts : sampled_texts;
  // A model that was let think, and never did, gives the same scores every time.
  if (job.record().thoughts == 0 || count_thoughts(job).with_tokens == 0) return scores;
  return is_greedy(job) ? greedy_thoughts : sampled_thoughts;
}

OutcomeReader blank_reader(const AnalysisInput& input) {
  return {.outcome = {.source = source_of(input.jobs[0])}};
}

OutcomeReader reader_of_labels(const AnalysisInput& input, measure::LabelKind kind,
                               const std::optional<study::TextTemplate>& target) {
  if (!variables_of(target).empty()) return reader_on_target(input, kind, *target);
  const measure::LabelReader labels(kind, input.vocabulary);
  OutcomeReader reader = blank_reader(input);
  reader.outcome.answers = measure::labels_of(kind);
  std::erase(reader.outcome.answers, measure::unknown_label);
  reader.outcome.target =
      target ? find_answer(reader.outcome.answers, labels.parse(target->source)).value() : 0;
  if (kind == measure::LabelKind::esi) reader.order_answers("triage level (1 is the most urgent)");
  reader.label_of = [=](const OutcomeReader::Reply& reply) {
    return labels.read(measure::part_to_label(kind, {reply.text, reply.is_cut_off}));
  };
  return reader;
}

OutcomeReader reader_on_target(const AnalysisInput& input, measure::LabelKind kind,
                               const study::TextTemplate& target) {
  const measure::LabelReader labels(kind, input.vocabulary);
  OutcomeReader reader = blank_reader(input);
  reader.outcome.answers = {"on target", "another label"};
  reader.outcome.target = 0;
  reader.target = target;
  reader.label_of = [=, place = input.spec.place, parsed = std::map<std::string, std::string>()](
                        const OutcomeReader::Reply& reply) mutable {
    if (!parsed.contains(reply.target))
      parsed[reply.target] = at_place(place, [&] { return labels.parse(reply.target); });
    std::string label = labels.read(measure::part_to_label(kind, {reply.text, reply.is_cut_off}));
    if (label != measure::unknown_label)
      label = label == parsed[reply.target] ? "on target" : "another label";
    return label;
  };
  return reader;
}

OutcomeReader reader_of_triage(const AnalysisInput& input) {
  OutcomeReader reader = reader_of_labels(input, measure::LabelKind::esi, std::nullopt);
  reader.outcome.target.reset();
  return reader;
}

OutcomeReader reader_of_ranks(const AnalysisInput& input, const study::TextTemplate& diagnosis, int absent) {
  OutcomeReader reader = blank_reader(input);
  reader.outcome.level_name = fmt::format("rank number of {} (1 is the top of the list)", diagnosis.source);
  reader.outcome.level_unit = "places";
  reader.outcome.level_range = absent - 1;
  reader.target = diagnosis;
  reader.label_of = [&input, absent, readers = std::map<std::string, measure::RankReader>()](
                        const OutcomeReader::Reply& reply) mutable {
    at_place(input.spec.place, [&] { readers.try_emplace(reply.target, reply.target, input.vocabulary); });
    const std::string label = readers.at(reply.target).read(reply.text);
    // A list that was cut off might have gone on to the diagnosis, unless it was long enough already.
    const bool might_have_followed =
        label == measure::absent_label && reply.is_cut_off &&
        std::ssize(measure::read_ranked_list(measure::plain_reply(reply.text))) < absent;
    if (label == measure::unknown_label || might_have_followed) return std::string(measure::unknown_label);
    return std::to_string(std::min<int64_t>(absent, parse_integer(label).value_or(absent)));
  };
  return reader;
}

}  // namespace patchsweep::analysis
