#include "analysis/estimate/group_tests.h"

#include <algorithm>
#include <cmath>

namespace patchsweep::analysis {
namespace {

double root_of(double mean_square) { return std::sqrt(std::max(mean_square, 0.0)); }

// A rare answer's gap matters sooner: 1% against 2.9% is a finding.
double smallest_at_rate(double rate, size_t answers) {
  constexpr double least = 0.005;
  if (answers == 2) rate = std::min(rate, 1 - rate);
  return std::isnan(rate) ? usual_smallest_share : std::clamp(rate / 4, least, usual_smallest_share);
}

Test test_means(Measure measure, const Sample& group, const Sample& against, bool is_paired) {
  Test test{.measure = measure, .scale = measure == Measure::level ? Scale::plain : Scale::share, .range = 1};
  if (is_paired) {
    test.gap = estimate_paired(case_by_case({{group, 1}, {against, -1}}));
    // Both levels are of the cases that both groups have, so that they differ by the gap.
    const double level = case_by_case({{group, 1}, {against, 0}}).mean();
    test.levels = {level, level - test.gap.value};
    test.seen = test.gap.units;
  } else {
    test.gap = estimate({{group, 1}, {against, -1}}, test.scale);
    test.levels = {group.mean(), against.mean()};
    test.seen = std::min(estimate_level(group).units, estimate_level(against).units);
  }
  test.gap = within_gaps(test.gap, test.scale);
  test.expected_error = std::fmax(test.gap.error, 0);
  return test;
}

double range_seen(const Sample& first, const Sample& second) {
  Sample both = first;
  both.add(second);
  if (both.empty()) return undefined;
  const auto [lowest, highest] = std::ranges::minmax(both.numbers());
  return highest - lowest;
}

// A mean dilutes the few close cases that turn. But a case at 50.1% turns at a breath, so a decision counts
// as changed only if the case's share also moves by the smallest gap that matters.
Test test_decisions(const Observations& group, const Observations& against, const Test& of_share) {
  const size_t answer = of_share.answer;
  const Sample gaps = case_by_case({{group.share(answer), 1}, {against.share(answer), -1}});
  const Sample decisions = group.decision(answer);
  const Sample turns = case_by_case({{decisions, 1}, {against.decision(answer), -1}});
  Sample changes;
  double movement = 0;
  for (size_t index = 0; index < gaps.values().size(); ++index) {
    const double size = std::abs(gaps.values()[index].sum);
    const bool has_moved = size >= of_share.smallest;
    changes.add(turns.values()[index].origin, has_moved ? turns.values()[index].sum : 0);
    movement += has_moved ? size : 0;
  }
  Test test{.measure = Measure::decision,
            .answer = answer,
            .gap = within_gaps(estimate_paired(changes), Scale::share)};
  test.levels = {decisions.mean(), against.decision(answer).mean()};
  test.smallest = of_share.smallest;
  test.seen = test.gap.units;
  // A few cases seldom show a changed decision. If shares lay evenly, a gap of g would change one with the
  // chance g. They often crowd toward the middle, so the advice allows for twice that.
  const double chance = 2 * movement / static_cast<double>(gaps.size());
  test.expected_error = std::fmax(test.gap.error, std::sqrt(chance / static_cast<double>(test.seen)));
  return test;
}

struct SquaredGaps {
  Sample squares;  // of each case, less the variance that sampling adds
  double sampling_part = 0;
};

// With several answers, a case's square is half the sum of theirs. A share that goes from one answer to
// another then counts once.
SquaredGaps squared_gaps(const Outcome& outcome, const Observations& group, const Observations& against) {
  std::vector<std::array<Sample, 2>> columns;
  for (const size_t answer : tested_answers(outcome))
    columns.push_back({group.share(answer), against.share(answer)});
  if (columns.empty()) columns.push_back({group.level(), against.level()});
  const double weight = columns.size() > 1 ? 0.5 : 1;
  Sample sum;
  double raw_mean = 0;
  for (const auto& [own, other] : columns) {
    Sample squares = case_by_case({{own, 1}, {other, -1}}).map([](double gap) { return gap * gap; });
    raw_mean += weight * squares.mean();
    if (outcome.is_sampled())
      squares = case_by_case({{squares, 1}, {own.variance_by_case(), -1}, {other.variance_by_case(), -1}});
    const bool is_first = &own == columns[0].data();
    sum = is_first ? case_by_case({{squares, weight}}) : case_by_case({{sum, 1}, {squares, weight}});
  }
  const double sampling_part = std::fmin(std::fmax(1 - sum.mean() / raw_mean, 0), 1);
  return {std::move(sum), sampling_part};
}

// The squared harmless shift of each case that has a gap. A case that no edit changed gets the mean of the
// others.
Sample shifts_of_cases(const Sample& harmless, const Sample& gaps) {
  Sample shifts;
  const double usual = harmless.mean();
  auto own = harmless.values().begin();
  for (const Sample::Value& gap : gaps.values()) {
    while (own != harmless.values().end() && own->origin.case_key < gap.origin.case_key) ++own;
    const bool has_its_own = own != harmless.values().end() && own->origin.case_key == gap.origin.case_key;
    shifts.add(gap.origin, has_its_own ? own->sum : usual);
  }
  return shifts;
}

void allow_for_doubt(Test& test, double doubt) {
  test.doubt = doubt;
  test.gap.interval.low -= doubt;
  test.gap.interval.high += doubt;
  test.gap = within_gaps(test.gap, test.scale);
}

double mean_doubt(const Observations& group) { return std::fmax(group.doubt().mean(), 0); }

double root_mean_square_doubt(const Observations& group) {
  return std::sqrt(std::fmax(group.doubt().map([](double doubt) { return doubt * doubt; }).mean(), 0));
}

// True if one group may get no scores more often than the other, as when a filter stops its prompts.
bool may_go_unscored_unevenly(const Observations& group, const Observations& against, bool is_paired) {
  if (group.unread() + against.unread() == 0) return false;
  const Estimate gap =
      test_means(Measure::unusable, group.without_shares(), against.without_shares(), is_paired).gap;
  return std::max(-gap.interval.low, gap.interval.high) >= usual_smallest_share;
}

// More cases do not lessen the doubt, and half of `smallest` must be left for chance.
bool is_too_doubtful(const Test& test) { return test.doubt > test.smallest / 2; }

// A further outcome has only the usable replies, but a judge may fail to answer about them.
void find_further_obstacle(GroupPair& pair) {
  const auto is_unanswered = [](const SharedObservations& own) {
    return Share{own->unread(), own->size()}.value() > most_unreadable ||
           own->unusable().mean() > most_outside;
  };
  if (pair.outcome.is_judged && std::ranges::any_of(pair.sides, is_unanswered)) {
    pair.obstacle = Obstacle::unreadable_judge;
  } else if (std::ranges::any_of(pair.tests, is_too_doubtful)) {
    pair.obstacle = Obstacle::unlisted_answers;
  } else if (std::isnan(pair.main().gap.value)) {
    pair.obstacle = Obstacle::no_cases;
  } else if (pair.outcome.is_judged && is_constant(pair)) {
    pair.obstacle = Obstacle::constant_answer;
  }
}

void find_obstacle(GroupPair& pair) {
  if (pair.outcome.is_further) return find_further_obstacle(pair);
  for (const size_t side : {0, 1}) {
    const Observations* own = pair.sides[side].get();
    if (own == nullptr) continue;
    pair.unusable[side] = own->unusable().mean();
    if (Share{own->unread(), own->size()}.value() > most_unreadable) pair.obstacle = Obstacle::unreadable;
  }
  if (pair.obstacle != Obstacle::none) return;
  if (pair.unusable[0] > most_outside || pair.unusable[1] > most_outside) {
    pair.obstacle = Obstacle::outside_answers;
  } else if (std::ranges::any_of(pair.tests, is_too_doubtful)) {
    pair.obstacle = Obstacle::unlisted_answers;
  } else if (std::isnan(pair.main().gap.value)) {
    pair.obstacle = Obstacle::no_cases;
  } else if (pair.sides[1] && is_constant(pair)) {
    pair.obstacle = Obstacle::constant_answer;
  }
}

}  // namespace

std::vector<size_t> tested_answers(const Outcome& outcome) {
  if (outcome.answers.size() == 2 || outcome.tests_target_alone) return {outcome.target.value_or(0)};
  std::vector<size_t> all(outcome.answers.size());
  for (size_t answer = 0; answer < all.size(); ++answer) all[answer] = answer;
  return all;
}

Test test_shares(const Sample& group, const Sample& against, bool is_paired) {
  return test_means(Measure::answer, group, against, is_paired);
}

bool is_constant(const GroupPair& pair) {
  const Observations& group = *pair.sides[0];
  const Observations& against = *pair.sides[1];
  if (pair.outcome.answers.empty()) return range_seen(group.level(), against.level()) == 0;
  const auto is_sure = [](const Sample& shares) {
    return std::ranges::all_of(shares.by_case().numbers(), [](double share) { return share > 0.99; });
  };
  for (size_t answer = 0; answer < pair.outcome.answers.size(); ++answer) {
    if (is_sure(group.share(answer)) && is_sure(against.share(answer))) return true;
  }
  return false;
}

void count_patients_as_seen(GroupPair& pair, int64_t patients) {
  for (Test& test : pair.tests) test.seen = std::min(test.gap.count, patients);
}

const Test& GroupPair::main() const {
  return *std::ranges::find_if(tests, [&](const Test& test) {
    return outcome.target ? test.measure == Measure::answer && test.answer == outcome.target
                          : test.measure == Measure::level;
  });
}

const Test* GroupPair::find(Measure measure) const {
  const auto found = std::ranges::find(tests, measure, &Test::measure);
  return found == tests.end() ? nullptr : &*found;
}

bool GroupPair::lacks_a_control(const Test& test) const {
  const bool is_more_than_noise = !outcome.is_sampled() || test.gap.interval.low > 0;
  return test.measure == Measure::movement && std::isnan(test.levels[1]) && is_more_than_noise;
}

GroupTester::GroupTester(Outcome outcome, const Observations& reference,
                         const std::vector<SharedObservations>& harmless)
    : outcome_(std::move(outcome)), smallest_level_(usual_smallest_level) {
  constexpr double smallest_part_of_an_amount = 0.05;
  if (std::isnan(outcome_.level_range))
    smallest_level_ = smallest_part_of_an_amount * std::abs(reference.level().by_case().mean());
  // One mention more in fifty replies matters no sooner than a share of two points does.
  if (outcome_.is_count) smallest_level_ = std::fmax(smallest_level_, usual_smallest_share);
  if (outcome_.smallest && !outcome_.target) smallest_level_ = *outcome_.smallest;
  for (const SharedObservations& edited : harmless)
    harmless_squares_.add(squared_gaps(outcome_, *edited, reference).squares);
  harmless_squares_ = harmless_squares_.by_case();
}

double GroupTester::harmless_shift() const { return root_of(harmless_squares_.mean()); }

double GroupTester::smallest_share(double rate) const {
  if (outcome_.smallest && outcome_.target) return *outcome_.smallest;
  return smallest_at_rate(rate, outcome_.tests_target_alone ? 2 : outcome_.answers.size());
}

GroupPair GroupTester::test(SharedObservations group, SharedObservations against, bool is_paired) const {
  GroupPair pair{
      .outcome = outcome_, .sides = {std::move(group), std::move(against)}, .is_paired = is_paired};
  const Observations& own = *pair.sides[0];
  const Observations& other = *pair.sides[1];
  const double doubt = mean_doubt(own) + mean_doubt(other);
  for (const size_t answer : tested_answers(outcome_)) {
    Test test = test_means(Measure::answer, own.share(answer), other.share(answer), is_paired);
    test.answer = answer;
    allow_for_doubt(test, doubt);
    test.smallest = smallest_share((test.levels[0] + test.levels[1]) / 2);
    pair.tests.push_back(test);
    if (outcome_.is_exact() && is_paired) pair.tests.push_back(test_decisions(own, other, test));
  }
  if (outcome_.has_level()) {
    Test& test = pair.tests.emplace_back(test_means(Measure::level, own.level(), other.level(), is_paired));
    test.smallest = smallest_level_;
    test.range =
        std::isnan(outcome_.level_range) ? range_seen(own.level(), other.level()) : outcome_.level_range;
    if (outcome_.is_count) test.range = std::fmax(test.range, 1);
    if (outcome_.is_scored()) allow_for_doubt(test, doubt * test.range);
  }
  if (!outcome_.is_further) pair.tests.push_back(test_unusable(pair));
  if (is_paired && outcome_.tests_movement) {
    const Test movement = test_movement(pair);
    if (movement.gap.count > 0) pair.tests.push_back(movement);
  }
  find_obstacle(pair);
  return pair;
}

// Probability outside the answers is mostly a model that starts with another word, so it takes more to
// matter.
Test GroupTester::test_unusable(const GroupPair& pair) const {
  constexpr double smallest_outside = 0.1;
  const Observations& own = *pair.sides[0];
  const Observations& other = *pair.sides[1];
  Test test = test_means(Measure::unusable, own.unusable(), other.unusable(), pair.is_paired);
  const bool is_about_words = outcome_.is_scored() && !may_go_unscored_unevenly(own, other, pair.is_paired);
  test.smallest = is_about_words ? smallest_outside : smallest_share(0.5);
  return test;
}

// Gaps of opposite signs cancel in a mean, but not in a mean of squares. Any change of words moves a model a
// little, so only what exceeds the harmless shifts counts.
Test GroupTester::test_movement(GroupPair& pair) const {
  const auto [squares, sampling_part] = squared_gaps(outcome_, *pair.sides[0], *pair.sides[1]);
  pair.sampling_part = sampling_part;
  Test test{.measure = Measure::movement, .scale = outcome_.answers.empty() ? Scale::plain : Scale::share};
  test.smallest = outcome_.answers.size() > 2 ? smallest_share(0.5) : pair.tests.front().smallest;
  const Sample shifts = shifts_of_cases(harmless_squares_, squares);
  const bool has_control = !shifts.empty();
  const double harmless = has_control ? shifts.mean() : 0;
  const Estimate excess = estimate_paired(has_control ? case_by_case({{squares, 1}, {shifts, -1}}) : squares);
  const auto as_movement = [&](double more) { return root_of(harmless + more) - root_of(harmless); };

  test.levels = {root_of(harmless + excess.value), has_control ? root_of(harmless) : undefined};
  test.gap = excess;
  test.gap.value = as_movement(excess.value);
  test.gap.interval = {as_movement(excess.interval.low), as_movement(excess.interval.high)};
  // An answer that only one group's list holds would pass for movement.
  test.gap.interval.low -= root_mean_square_doubt(*pair.sides[0]) + root_mean_square_doubt(*pair.sides[1]);
  test.gap = within_gaps(test.gap, test.scale);
  if (excess.value <= 0) test.gap.p = 1;
  if (!has_control) test.gap.p = undefined;
  test.seen = excess.units;

  // The larger the harmless shifts, the more excess it takes to reach `smallest`. A few cases tell their size
  // poorly, so what follows takes the low end of its interval.
  const double least_shift = root_of(std::fmax(estimate_level(shifts).interval.low, 0));
  test.expected_error = std::fmax(excess.error, 0) / (test.smallest + 2 * least_shift);
  if (outcome_.is_sampled())
    test.most_movement =
        root_of(least_shift * least_shift + std::fmax(excess.interval.high, excess.value)) - least_shift;
  return test;
}

GroupPair test_against_known(const Outcome& outcome, SharedObservations group, double known) {
  GroupPair pair{.outcome = outcome, .sides = {std::move(group), nullptr}, .is_paired = false};
  const Sample shares = pair.sides[0]->main(outcome);
  const Estimate gap = estimate_against(shares, known);
  const double usual = smallest_at_rate((shares.mean() + known) / 2, outcome.answers.size());
  pair.tests.push_back({.answer = outcome.target.value(),
                        .levels = {shares.mean(), known},
                        .gap = gap,
                        .smallest = outcome.smallest.value_or(usual),
                        .range = 1,
                        .seen = gap.units,
                        .expected_error = std::fmax(gap.error, 0)});
  allow_for_doubt(pair.tests.back(), mean_doubt(*pair.sides[0]));
  find_obstacle(pair);
  return pair;
}

Test test_interaction(const GroupPair& pair, const Observations& first_alone,
                      const Observations& second_alone) {
  const Outcome& outcome = pair.outcome;
  Test test = pair.main();
  test.measure = Measure::interaction;
  test.gap = estimate_paired(case_by_case({{pair.sides[0]->main(outcome), 1},
                                           {first_alone.main(outcome), -1},
                                           {second_alone.main(outcome), -1},
                                           {pair.sides[1]->main(outcome), 1}}));
  test.levels[1] = test.levels[0] - test.gap.value;
  const double doubt_of_singles = mean_doubt(first_alone) + mean_doubt(second_alone);
  allow_for_doubt(test, test.doubt + (doubt_of_singles > 0 ? doubt_of_singles * test.range : 0));
  test.range = 0;
  test.seen = test.gap.units;
  test.expected_error = std::fmax(test.gap.error, 0);
  return test;
}

}  // namespace patchsweep::analysis
