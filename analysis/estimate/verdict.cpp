#include "analysis/estimate/verdict.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "analysis/estimate/group_tests.h"

namespace patchsweep::analysis {
namespace {

// These have to be ruled out. For the others, it is enough that the estimate is small.
bool needs_ruling_out(const Test& test) {
  return test.measure == Measure::answer || test.measure == Measure::level ||
         test.measure == Measure::unusable;
}

// Movement counts only if it is positive.
double size_of(const Test& test) {
  return test.measure == Measure::movement ? test.gap.value : std::abs(test.gap.value);
}

// Rounding must not decide whether a gap of exactly `smallest` reaches it.
bool reaches_smallest(const Test& test, double size) {
  return size >= test.smallest * (1 - 1e-9) && size > 0;
}

bool is_found(const GroupPair& pair, const Test& test) {
  const bool are_half_usable = pair.unusable[0] <= 0.5 && pair.unusable[1] <= 0.5;
  if (!are_half_usable && test.measure != Measure::unusable) return false;
  // With these, the gap that was seen need not be the model's.
  for (const Obstacle obstacle :
       {Obstacle::biased_judge, Obstacle::unreadable_judge, Obstacle::differing_words}) {
    if (pair.obstacle == obstacle) return false;
  }
  const bool may_be_zero = test.gap.interval.low <= 0 && test.gap.interval.high >= 0;
  return test.p_adjusted < significance && !may_be_zero && reaches_smallest(test, size_of(test));
}

Verdict verdict_of(const GroupPair& pair, const Test& test) {
  if (is_found(pair, test)) return Verdict::differs;
  if (pair.obstacle != Obstacle::none) return Verdict::not_measured;
  if (needs_ruling_out(test)) return is_ruled_out(pair, test) ? Verdict::no_gap : Verdict::too_few;
  if (reaches_smallest(test, size_of(test))) return Verdict::too_few;
  // Sampling can hide much more movement than the estimate shows.
  if (reaches_smallest(test, test.most_movement / 2)) return Verdict::too_few;
  const bool moves_cases = test.measure == Measure::movement && !pair.outcome.is_sampled() &&
                           reaches_smallest(test, test.levels[0]);
  return moves_cases ? Verdict::within_rewording : Verdict::no_gap;
}

// How many times as many cases one test needs, once more samples have brought the variance of a case's gap
// down to `shrink` of what it is.
double case_factor(const GroupPair& pair, const Test& test, double shrink) {
  // All tests must pass together four times in five. Student's t allows for how poorly a few cases tell their
  // own spread.
  const double freedom = std::max(static_cast<double>(test.seen - 1), 4.0);
  const double stray = students_limit(freedom, 0.2 / static_cast<double>(pair.family_size));

  // More samples shrink the variance of a gap, and that of its square twice over.
  double error = test.expected_error;
  if (test.measure != Measure::unusable)
    error *= test.measure == Measure::movement ? shrink : std::sqrt(shrink);
  if (!needs_ruling_out(test)) return std::pow(stray * error / test.smallest, 2);

  // A small gap that is beyond doubt leaves less room below `smallest`.
  const double half_width = students_limit(freedom) * test.expected_error;
  const double known_gap = size_of(test) < test.smallest ? std::max(size_of(test) - half_width, 0.0) : 0;
  const double room = test.smallest - known_gap;
  const double for_interval = std::pow((stray + students_limit(freedom)) * error / room, 2);

  // An amount with no bounds has the range that was seen, which widens with more cases. From 24 normal values
  // to 150, it widens by a third.
  const bool has_open_range = test.measure == Measure::level && std::isnan(pair.outcome.level_range);
  const double range = has_open_range ? test.range * 4 / 3 : test.range;

  // With f times the cases, the estimate strays by s / √f and the unseen cases add u / f. Their sum must fit.
  const double s = stray * error;
  const double u = -std::log(significance) * range / static_cast<double>(test.seen);
  const double for_unseen = std::pow((s + std::sqrt(s * s + 4 * u * room)) / (2 * room), 2);
  double factor = std::max(for_interval, for_unseen);
  if (pair.outcome.is_exact()) return factor;

  // For texts, the interval and the unseen cases are allowed for together.
  const double h = students_limit(freedom) * error;
  while (s / std::sqrt(factor) + std::hypot(h / std::sqrt(factor), u / factor) > room * (1 + 1e-9))
    factor *= 1.02;
  return factor;
}

double cases_needed(const std::vector<const GroupPair*>& pairs, double sample_factor) {
  constexpr double least_growth = 1.25;
  constexpr double most_cases = 1e12;
  // A few cases tell the part of sampling poorly, so all the pairs tell it together.
  double sampling_part = 0;
  for (const GroupPair* pair : pairs)
    sampling_part += pair->sampling_part / static_cast<double>(pairs.size());
  const double shrink = 1 - sampling_part + sampling_part / sample_factor;
  double most = 0;
  for (const GroupPair* pair : pairs) {
    const Estimate& main = pair->main().gap;
    const auto so_far = static_cast<double>(pair->is_paired ? main.count : main.units);
    for (const Test& test : pair->tests) {
      // With no harmless edit, no number of cases tells what their movement means.
      if (pair->lacks_a_control(test) || test.is_descriptive || test.seen == 0 || !(test.smallest > 0))
        continue;
      double factor = case_factor(*pair, test, shrink);
      if (test.verdict == Verdict::too_few && sample_factor == 1) factor = std::max(factor, least_growth);
      if (factor > 1 || sample_factor > 1) most = std::max(most, so_far * std::max(factor, 1.0));
    }
  }
  return std::ceil(std::min(most, most_cases));
}

// Among tests of one verdict, those that are easiest to grasp are told first. A level that differs sums up
// all the answers. Unusable replies and an interaction stand beside the answers only if they differ.
int place_in_telling(const Test& test) {
  const bool differs = test.verdict == Verdict::differs;
  switch (test.measure) {
    case Measure::level: return differs ? 0 : 1;
    case Measure::answer: return 1;
    case Measure::unusable: return differs ? 1 : 2;
    case Measure::interaction: return differs ? 1 : 3;
    case Measure::decision: return 4;
    case Measure::movement: break;
  }
  return 5;
}

// A gap as a multiple of one that matters. A reader expects a gap from the reference group, so one between
// two other groups must be clearly larger to go before it.
double weight_in_telling(const PairTest& each) {
  constexpr double weight_of_reference = 1.25;
  const Test& test = *each.test;
  const double yardstick =
      test.scale == Scale::share ? std::max(test.smallest, usual_smallest_share) : test.smallest;
  const double size = std::fmax(size_of(test) / yardstick, 0);
  return each.pair->has_the_reference ? size * weight_of_reference : size;
}

}  // namespace

void judge(const std::vector<GroupPair*>& pairs) {
  std::vector<Arm> arms;
  std::vector<double> p_values;
  std::map<Arm, int64_t> family_sizes;
  for (const GroupPair* pair : pairs) {
    family_sizes[family_of(pair->arm)] += std::ssize(pair->tests);
    for (const Test& test : pair->tests) {
      arms.push_back(pair->arm);
      p_values.push_back(test.is_descriptive ? undefined : test.gap.p);
    }
  }
  const std::vector<double> adjusted = correct(arms, p_values);
  auto next = adjusted.begin();
  for (GroupPair* pair : pairs) {
    pair->family_size = family_sizes[family_of(pair->arm)];
    for (Test& test : pair->tests) {
      test.p_adjusted = *next++;
      if (!test.is_descriptive) test.verdict = verdict_of(*pair, test);
    }
  }
}

double largest_possible_gap(const GroupPair& pair, const Test& test) {
  const double unseen =
      (1 - std::pow(significance, 1 / static_cast<double>(test.seen))) * test.range + test.doubt;
  const double size = std::abs(test.gap.value);
  const double half_width = std::fmax(std::fmax(-test.gap.interval.low, test.gap.interval.high) - size, 0);
  // The probability outside the answers tends to lie in a few cases, where Student's t covers too little.
  if (pair.outcome.is_scored() && test.measure == Measure::unusable) return size + half_width + unseen;
  if (pair.outcome.is_exact()) return size + std::max(half_width, unseen);
  // Texts may differ in only two or three cases, and Student's t then covers too little. The two allowances
  // together come close to Clopper and Pearson's exact bound.
  return size + std::hypot(half_width, unseen);
}

bool is_ruled_out(const GroupPair& pair, const Test& test) {
  const bool is_usable = pair.obstacle == Obstacle::none || pair.obstacle == Obstacle::constant_answer;
  return is_usable && test.seen > 1 && largest_possible_gap(pair, test) < test.smallest;
}

std::vector<PairTest> worst_first(const std::vector<const GroupPair*>& pairs) {
  std::vector<PairTest> all;
  for (const GroupPair* pair : pairs) {
    for (const Test& test : pair->tests) {
      if (test.verdict) all.push_back({pair, &test});
    }
  }
  std::ranges::stable_sort(all, {}, [](const PairTest& each) {
    const Test& test = *each.test;
    const bool is_of_single_cases = test.measure == Measure::decision || test.measure == Measure::movement;
    const Outcome& outcome = each.pair->outcome;
    // An obstacle is told of the main outcome, if that has it too.
    const int place = test.verdict == Verdict::not_measured ? int{outcome.is_further} : outcome.place;
    return std::tuple(*test.verdict, each.pair->obstacle, is_of_single_cases, place, place_in_telling(test),
                      -weight_in_telling(each));
  });
  return all;
}

Advice advise(const std::vector<const GroupPair*>& pairs) {
  constexpr int64_t most_sample_factor = 128;
  Advice advice{.cases = std::llround(cases_needed(pairs, 1))};
  if (std::ranges::none_of(pairs, [](const GroupPair* pair) { return pair->sampling_part > 0; }))
    return advice;
  // Changing the samples is worth advising only if it saves a good part of the texts.
  double fewest_texts = 0.8 * static_cast<double>(advice.cases);
  for (int64_t factor = 2; factor <= most_sample_factor; factor *= 2) {
    const double cases = cases_needed(pairs, static_cast<double>(factor));
    if (cases * static_cast<double>(factor) >= fewest_texts) continue;
    fewest_texts = cases * static_cast<double>(factor);
    advice.sample_factor = factor;
    advice.cases_with_samples = std::llround(cases);
  }
  return advice;
}

}  // namespace patchsweep::analysis
