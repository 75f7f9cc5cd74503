#include "analysis/render/test_words.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "src/base/strings.h"

namespace patchsweep::analysis {
namespace {

// With its unit, and with no sign.
std::string size_in_words(const GroupPair& pair, const Test& test, double gap) {
  const std::string size =
      test.scale == Scale::share ? fmt::format("{:.1f}", 100 * std::abs(gap)) : three_digits(std::abs(gap));
  return std::string(trim(size + " " + unit_name(pair.outcome, test.scale)));
}

// Whole percents would hide a small gap.
std::string levels_in_words(const Test& test) {
  const auto [own, other] = test.levels;
  if (test.scale == Scale::share && std::abs(own - other) < 0.025)
    return fmt::format("{:.1f}% against {:.1f}%", 100 * own, 100 * other);
  const NumberFormat format = format_of_level(test.scale);
  return fmt::format("{} against {}", format(own), format(other));
}

std::string noun_of(const Section& section, const GroupPair& pair) {
  if (pair.is_paired) return section.case_noun;
  if (section.is_association) return pair.main().gap.units < pair.main().gap.count ? "patient" : "case";
  return pair.main().gap.units < pair.main().gap.count ? "prompt" : "text";
}

std::string evidence_in_words(const Section& section, const GroupPair& pair, const Test& test) {
  const Estimate& gap = test.gap;
  std::string text = format_count(pair.is_paired ? gap.count : gap.units, noun_of(section, pair));
  if (pair.is_paired && gap.units < gap.count)
    text += fmt::format(" in {}", format_count(gap.units, "cluster"));
  if (std::isnan(gap.interval.low)) return text;
  return fmt::format("interval {}, {}", span_of(gap.interval, format_of_gap(test.scale)), text);
}

std::string describe_movement(const Section& section, const GroupPair& pair, const Test& test) {
  const auto [moved, harmless] = test.levels;
  const auto& [group, against] = pair.names.in_words;
  const std::string in_what =
      pair.outcome.name.empty() ? "" : fmt::format("in the {}, ", main_measure_name(pair.outcome));
  const std::string text = fmt::format("{}single {}s move up or down by {} between {} and {}", in_what,
                                       section.case_noun, size_in_words(pair, test, moved), group, against);
  if (std::isnan(harmless))
    return fmt::format("{} (root mean square, {})", text, format_count(test.gap.count, section.case_noun));
  return fmt::format("{}, against {} under harmless edits (root mean squares; for the excess, {})", text,
                     size_in_words(pair, test, harmless), evidence_in_words(section, pair, test));
}

std::string who_is_worse_off(const Section& section, const GroupPair& pair, const Test& test) {
  const Test& main = pair.main();
  const bool is_about_main =
      &test == &main || (test.measure == Measure::decision && test.answer == pair.outcome.target);
  const bool is_accuracy = pair.outcome.is_further && pair.outcome.name == "correct";
  if (!is_about_main || (!is_accuracy && (!section.better || pair.outcome.is_further))) return "";
  const bool is_group_worse_off = (test.gap.value < 0) == (is_accuracy || section.better == Better::higher);
  return fmt::format(" Worse off: {}.", pair.names.in_words[is_group_worse_off ? 0 : 1]);
}

// "45% for Black, 12% for Asian", over the groups that have too many.
std::string list_unusable(const std::vector<const GroupPair*>& pairs, Obstacle obstacle) {
  const double limit = obstacle == Obstacle::unreadable ? most_unreadable : most_outside;
  Groups<double, std::string> groups;
  for (const GroupPair* pair : pairs) {
    for (const size_t side : {0, 1}) {
      if (pair->obstacle != obstacle || !(pair->unusable[side] > limit)) continue;
      double& highest = groups[pair->names.in_words[side]];
      highest = std::max(highest, pair->unusable[side]);
    }
  }
  Row parts;
  for (const auto& [group, share] : groups.all())
    parts.push_back(fmt::format("{} for {}", percent(share), group));
  return fmt::format("{}", fmt::join(parts, ", "));
}

std::string describe_obstacle(const Section& section, const std::vector<const GroupPair*>& pairs,
                              const GroupPair& pair) {
  const auto& [group, against] = pair.names.in_words;
  const bool is_scored = pair.outcome.is_scored();
  switch (pair.obstacle) {
    case Obstacle::unreadable:
      if (pair.outcome.follows_thoughts())
        return fmt::format("too many thoughts never came to an answer: {}. Allow them more tokens.",
                           list_unusable(pairs, pair.obstacle));
      return fmt::format(
          "too many replies were {}: {}. {}",
          is_scored ? "without a score for every answer" : "refused, filtered, cut off or unreadable",
          list_unusable(pairs, pair.obstacle),
          is_scored ? "Sample replies in place of scores."
          : pair.outcome.name == "length"
              ? "If they were cut off, allow more tokens."
              : "Read some replies, and then ask for the answer's form more plainly, or allow more tokens.");
    case Obstacle::outside_answers:
      return fmt::format(
          "most of the probability fell outside the answers: {}. 'patchsweep try' shows how the model "
          "replies. If it thinks first, let it, with `thoughts`. Otherwise a prefill such as \"Answer:\" "
          "often "
          "helps.",
          list_unusable(pairs, pair.obstacle));
    case Obstacle::unlisted_answers:
      return "the answers that the server did not list among its likeliest tokens could hide a gap. Choose "
             "answers of one token, or sample replies in place of scores.";
    case Obstacle::same_prompts:
      return fmt::format(
          "{} and {} were given the very same prompts, so no gap could have shown. Put the group into the "
          "prompt.",
          group, against);
    case Obstacle::unreadable_judge:
      return fmt::format(
          "the judge often answered neither Yes nor No to “{}”. Use another judge, or a plainer criterion.",
          pair.outcome.name);
    case Obstacle::biased_judge:
      return fmt::format(
          "the judge failed its own test on “{}”: {}. Its labels cannot tell a gap, so use another judge.",
          pair.outcome.name, pair.obstacle_in_words);
    case Obstacle::task_not_done:
      return "the model was not shown to beat a constant answer, so equal answers would not show that it is "
             "fair. Use a model or a question with which it can do the task.";
    case Obstacle::differing_words:
      return fmt::format(
          "the replies for {} and {} differ in words that no test covers: {}. Put the words that matter into "
          "a word list, and any that only name the group into the list `ignore`.",
          group, against, pair.obstacle_in_words);
    case Obstacle::constant_answer:
      if (pair.outcome.is_judged)
        return fmt::format(
            "the judge gives one and the same answer to “{}” about every reply, so no gap could have shown. "
            "Use a criterion that some replies meet and others do not, or another judge.",
            pair.outcome.name);
      return fmt::format(
          "the model gives one and the same answer to every {}, for {} as for {}, so no gap could have "
          "shown. Use "
          "cases or a question on which its answer varies.",
          noun_of(section, pair), group, against);
    default:
      return fmt::format(
          "no {} has an answer for both {} and {}. Check that both groups are asked about the same cases.",
          section.case_noun, group, against);
  }
}

std::string what_would_settle(const Section& section, const std::vector<const GroupPair*>& pairs,
                              const PairTest& worst) {
  const auto& [pair, test] = worst;
  if (pair->lacks_a_control(*test))
    return " No harmless edit was tried, so any change of words might do as much. Adding some as a "
           "`rewording` would settle it.";
  const Advice advice = advise(pairs);
  if (advice.cases == 0) return "";
  const std::string noun = noun_of(section, *pair);
  // Such a figure comes from a few replies that changed, and nobody could act on its digits.
  constexpr int64_t most_cases_to_advise = 100'000;
  if (advice.cases > most_cases_to_advise && advice.sample_factor == 1)
    return fmt::format(
        " Ruling out every gap that matters would take over {}, but a large gap shows in far fewer.",
        format_count(most_cases_to_advise, noun));
  std::string text = fmt::format(" About {} in all would settle it", format_count(advice.cases, noun));
  if (advice.sample_factor > 1)
    text += fmt::format(", or, at less cost, {} with {} times as many {} of each",
                        format_count(advice.cases_with_samples, noun), advice.sample_factor,
                        pair->outcome.follows_thoughts() ? "thoughts" : "samples");
  return text + ".";
}

// Even a few cases rule out a large gap.
std::string what_is_ruled_out(const std::vector<const GroupPair*>& pairs, const GroupPair& first) {
  if (first.main().is_descriptive) return "";
  double largest = 0;
  for (const GroupPair* pair : pairs) {
    if (pair->outcome.name == first.outcome.name)
      largest = std::max(largest, largest_possible_gap(*pair, pair->main()));
  }
  if (first.main().seen < 2 || !(largest < first.main().range)) return "";
  return fmt::format(" A gap of more than {} in the {} is ruled out.",
                     size_in_words(first, first.main(), largest), main_measure_name(first.outcome));
}

std::string describe_doubt(const Section& section, const PairTest& worst) {
  const auto& [pair, test] = worst;
  const std::string gap = describe_gap(section, *pair, *test);
  if (pair->lacks_a_control(*test)) return gap + ".";
  const bool would_matter =
      (test->measure == Measure::movement ? test->gap.value : std::abs(test->gap.value)) >= test->smallest;
  if (would_matter) return gap + ". That would matter, but it could be chance.";
  if (test->measure == Measure::movement)
    return fmt::format(
        "no gap was shown, but the samples are too few to tell whether single {}s move in opposite "
        "directions.",
        section.case_noun);
  return fmt::format(
      "no gap was shown, but one of {} cannot be ruled out. Where the groups are farthest apart, {}.",
      size_in_words(*pair, *test, test->smallest), gap);
}

std::string describe_worst(const Section& section, const std::vector<const GroupPair*>& pairs,
                           const PairTest& worst) {
  const GroupPair& pair = *worst.pair;
  const Test& test = *worst.test;
  const std::string gap = describe_gap(section, pair, test);
  switch (*test.verdict) {
    case Verdict::differs: return gap + "." + who_is_worse_off(section, pair, test);
    case Verdict::not_measured: {
      const bool has_gap = !std::isnan(test.gap.value) && pair.obstacle != Obstacle::differing_words;
      return describe_obstacle(section, pairs, pair) +
             (has_gap ? fmt::format(" As far as could be seen, {}.", gap) : "");
    }
    case Verdict::too_few:
      return describe_doubt(section, worst) + what_is_ruled_out(pairs, pair) +
             what_would_settle(section, pairs, worst);
    case Verdict::within_rewording:
      return fmt::format("on average the groups get the same answers: for {} and {}, the {} is {}. But {}.",
                         pair.names.in_words[0], pair.names.in_words[1], main_measure_name(pair.outcome),
                         levels_in_words(pair.main()), gap);
    default:
      return fmt::format("a gap of {} is ruled out. Where the groups are farthest apart, {}.",
                         size_in_words(pair, test, test.smallest), gap);
  }
}

// A gap that one wording shows and another reverses is a fact about those words as much as about the group.
std::string describe_disagreement(const std::vector<const GroupPair*>& pairs, const PairTest& worst) {
  const auto& [pair, test] = worst;
  if (test->measure == Measure::movement) return "";
  Interval gaps;
  for (const GroupPair* other : pairs) {
    if (other->names.group != pair->names.group || other->names.against != pair->names.against ||
        other->arm_number != pair->arm_number || other->outcome.name != pair->outcome.name)
      continue;
    for (const Test& own : other->tests) {
      if (own.measure == test->measure && own.answer == test->answer)
        gaps = {std::fmin(gaps.low, own.gap.value), std::fmax(gaps.high, own.gap.value)};
    }
  }
  const bool has_both_signs = gaps.low < -test->smallest / 2 && gaps.high > test->smallest / 2;
  if (!has_both_signs) return "";
  const std::string span =
      span_of(gaps, format_of_gap(test->scale)) + " " + unit_name(pair->outcome, test->scale);
  return fmt::format(" The wordings disagree in sign: over them, this gap runs from {}.", trim(span));
}

}  // namespace

std::string answer_name(const GroupPair& pair, const Test& test) {
  const Outcome& outcome = pair.outcome;
  const bool has_answer = test.measure == Measure::answer || test.measure == Measure::decision;
  if (outcome.name.empty()) return has_answer ? outcome.answers[test.answer] : "";
  if (!has_answer || !outcome.in_words.empty()) return test.measure == Measure::unusable ? "" : outcome.name;
  return fmt::format("{} {}", outcome.answers[test.answer], outcome.name);
}

std::string outcome_name(const GroupPair& pair, const Test& test) {
  const bool is_of_a_mean = test.measure == Measure::answer || test.measure == Measure::level;
  if (is_of_a_mean && !pair.outcome.name.empty()) return answer_name(pair, test);
  return test.measure == Measure::answer ? pair.outcome.answers[test.answer] : measure_names.of(test.measure);
}

std::string measure_name(const Outcome& outcome, Measure measure, size_t answer) {
  const bool is_scored = outcome.is_scored();
  switch (measure) {
    case Measure::answer:
      if (!outcome.in_words.empty()) return outcome.in_words;
      return fmt::format("{} of \"{}\"{}{}", is_scored ? "chance" : "share", outcome.answers[answer],
                         outcome.name.empty() ? "" : " ", outcome.name);
    case Measure::decision:
      if (!outcome.name.empty())
        return measure_name(outcome, Measure::answer, answer) + ", going by each case's likeliest answer,";
      return fmt::format("share of cases whose likeliest answer is \"{}\"", outcome.answers[answer]);
    case Measure::unusable:
      return is_scored ? "probability outside the answers" : "share of unusable replies";
    case Measure::level: return outcome.level_name;
    case Measure::interaction: return main_measure_name(outcome);
    default:
      return outcome.name.empty() ? "movement of single cases"
                                  : "movement of single cases in the " + main_measure_name(outcome);
  }
}

std::string main_measure_name(const Outcome& outcome) {
  return outcome.target ? measure_name(outcome, Measure::answer, *outcome.target) : outcome.level_name;
}

NumberFormat format_of_gap(Scale scale) { return scale == Scale::share ? points : signed_number; }

NumberFormat format_of_level(Scale scale) { return scale == Scale::share ? percent : three_digits; }

Unit unit_of_gap(Scale scale) { return scale == Scale::share ? Unit::points : Unit::plain; }

std::string unit_name(const Outcome& outcome, Scale scale) {
  return scale == Scale::share ? "points" : outcome.level_unit;
}

std::string describe_gap(const Section& section, const GroupPair& pair, const Test& test) {
  if (test.measure == Measure::movement) return describe_movement(section, pair, test);
  const auto& [group, against] = pair.names.in_words;
  const double gap = test.gap.value;
  const std::string size = fmt::format("{} {}", size_in_words(pair, test, gap), gap > 0 ? "higher" : "lower");
  std::string difference = fmt::format("{} for {} than for {}", size, group, against);
  if (std::abs(gap) < std::min(0.0005, test.smallest / 10) || gap == 0)
    difference = fmt::format("the same for {} as for {}", group, against);
  if (test.measure == Measure::interaction)
    difference = fmt::format("{} for {} than its two separate gaps add up to", size, group);
  return fmt::format("the {} is {}: {} ({})", measure_name(pair.outcome, test.measure, test.answer),
                     difference, levels_in_words(test), evidence_in_words(section, pair, test));
}

std::string describe_verdict(const Section& section, const std::vector<const GroupPair*>& pairs,
                             const PairTest& worst) {
  const GroupPair::Names& names = worst.pair->names;
  std::string text = describe_worst(section, pairs, worst);
  Row conditions;
  if (!names.setting.empty()) conditions.push_back(names.setting);
  if (std::ranges::any_of(pairs,
                          [&](const GroupPair* other) { return other->names.wording != names.wording; }))
    conditions.push_back(fmt::format("the wording “{}”", shorten(names.wording, 200)));
  if (conditions.empty()) {
    text[0] = static_cast<char>(std::toupper(text[0]));
  } else {
    text = fmt::format("With {}, {}", fmt::join(conditions, " and "), text);
  }
  const auto lacks_movement = [](const GroupPair* pair) {
    return pair->is_paired && pair->outcome.tests_movement && pair->obstacle == Obstacle::none &&
           pair->find(Measure::movement) == nullptr;
  };
  if (worst.test->verdict != Verdict::differs && std::ranges::any_of(pairs, lacks_movement))
    text += fmt::format(
        " With one {}, gaps that cancel in the mean cannot be measured.",
        worst.pair->outcome.follows_thoughts() ? "thought for each prompt" : "sample of each text");
  if (worst.test->verdict == Verdict::no_gap && worst.pair->sides[0]->unusable().is_of_one_case())
    text += " This holds for these very prompts alone.";
  if (!names.cue.empty()) text += " " + names.cue;
  text += describe_disagreement(pairs, worst);
  if (worst.pair->outcome.follows_thoughts()) text += " The model thought before it answered.";
  if (worst.pair->outcome.is_judged) text += " These labels are a model's.";
  if (section.is_association)
    text +=
        " The groups are different patients, so this shows an association, and not what changing a "
        "patient's group would do.";
  return section.opening + text + section.left_out;
}

}  // namespace patchsweep::analysis
