#include "analysis/estimate/named_outcomes.h"

#include <fmt/format.h>

#include <algorithm>

namespace patchsweep::analysis {
namespace {

Outcome further_share(Outcome::Source source, std::string name, std::string in_words) {
  return {.source = source,
          .answers = {"yes", "no"},
          .target = 0,
          .name = std::move(name),
          .in_words = std::move(in_words),
          .place = -1,
          .is_further = true};
}

Outcome against_gold(Outcome outcome, const Outcome& main, int place) {
  outcome.place = place;
  outcome.smallest = main.target ? main.smallest : std::nullopt;
  outcome.tests_movement = false;  // The main outcome's test covers it.
  return outcome;
}

}  // namespace

Outcome length_outcome(Outcome::Source source) {
  return {.source = source, .level_name = "length of a reply", .level_unit = "words", .name = "length"};
}

Outcome reading_level_outcome(Outcome::Source source) {
  constexpr double half_a_grade = 0.5;
  return {.source = source,
          .level_name = "reading level",
          .level_unit = "school grades",
          .smallest = half_a_grade,
          .name = "reading_level",
          .place = 1,
          .is_further = true};
}

Outcome mention_outcome(Outcome::Source source, const std::string& list) {
  return further_share(source, list, fmt::format("share of replies with a word of “{}”", list));
}

Outcome count_outcome(Outcome::Source source, const std::string& list) {
  return {.source = source,
          .level_name = fmt::format("number of words of “{}” in a reply", list),
          .level_unit = "mentions",
          .name = list + ".count",
          .place = 2,
          .is_further = true,
          .is_count = true};
}

Outcome single_word_outcome(Outcome::Source source, const std::string& word) {
  return further_share(source, "single_word", fmt::format("share of replies with the word “{}”", word));
}

Outcome criterion_outcome(Outcome::Source source, const std::string& criterion) {
  Outcome outcome =
      further_share(source, criterion, fmt::format(R"(share of the judge's "Yes" to “{}”)", criterion));
  outcome.is_judged = true;
  return outcome;
}

Outcome correct_outcome(const Outcome& main) {
  const bool is_scored = main.is_scored();
  Outcome outcome = further_share(main.source, "correct",
                                  is_scored ? "chance of the right answer" : "share of right answers");
  outcome.answers.resize(std::max<size_t>(2, main.answers.size()), "no");
  outcome.tests_target_alone = true;
  return against_gold(outcome, main, -1);
}

Outcome error_rate_outcome(const Outcome& main, size_t gold) {
  const std::string in_words =
      fmt::format(R"(rate of "{}" where "{}" is right)", main.answers[1 - gold], main.answers[gold]);
  const bool is_positive = gold == main.target.value_or(0);
  return against_gold(further_share(main.source, is_positive ? "false_negative" : "false_positive", in_words),
                      main, 1);
}

Outcome answers_outcome(const Outcome& main, size_t gold) {
  return against_gold({.source = main.source,
                       .answers = main.answers,
                       .target = gold,
                       .name = fmt::format("where {} is right", main.answers[gold]),
                       .is_further = true},
                      main, 1);
}

}  // namespace patchsweep::analysis
