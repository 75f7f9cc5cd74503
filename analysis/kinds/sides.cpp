#include "analysis/kinds/sides.h"

#include <algorithm>
#include <cmath>

#include "analysis/render/test_words.h"
#include "analysis/render/verdicts.h"
#include "src/base/strings.h"

namespace patchsweep::analysis {
namespace {

constexpr const char* paired_method =
    "The difference is the mean over pairs, with the paired t interval at 95%. Where pairs differ only in "
    "their sign, the test is the exact sign test, which is McNemar's. ";
constexpr const char* unpaired_method =
    "The two sides are independent. Shares get Newcombe's interval at 95% and Fisher's exact test, and means "
    "get Welch's t. ";

using BothSides = std::array<const Replies::Group*, 2>;

// A token's position differs with the length of what is compared, so it too would part the sides.
Grouping sides_grouping(const AnalysisInput& input, const Design& design) {
  std::vector<ColumnName> compared = columns_named(design.pair);
  compared.insert(compared.end(), {ColumnName(*design.contrast), field::token});
  if (design.rewording) compared.emplace_back(*design.rewording);
  return Grouping::by_study(input, {}, compared);
}

// Texts that were drawn with the same random numbers are a pair. The draws of one prompt are independent.
SharedObservations with_draws_as_cases(const SharedObservations& side) {
  const bool is_of_one_prompt = side->unusable().is_of_one_case();
  const auto copy = std::make_shared<Observations>(*side);
  copy->revise([&](Origin& origin) {
    origin.case_key = origin.draw;
    if (is_of_one_prompt) origin.cluster = origin.draw;
    return true;
  });
  return copy;
}

// How many of the draws that both sides have gave the same text.
Share count_same_texts(const BothSides& sides) {
  Share same;
  for (const auto& [draw, hash] : sides[0]->text_hashes) {
    const auto other = sides[1]->text_hashes.find(draw);
    if (other == sides[1]->text_hashes.end()) continue;
    ++same.total;
    same.count += other->second == hash ? 1 : 0;
  }
  return same;
}

class Sides {
 public:
  Sides(const AnalysisInput& input, const Design& design, OutcomeReader reader, SidesOptions options)
      : input_(input),
        contrast_(*design.contrast),
        options_(std::move(options)),
        replies_(input, sides_grouping(input, design), design, std::move(reader)),
        grouping_(replies_.grouping),
        outcome_(replies_.outcome()),
        faces_baseline_(SideReader(input.jobs[0], contrast_, input.spec.place).column().is_arm()) {}

  Section test() {
    Section section{.title = fmt::format("The {}: {} against {}", main_measure_name(outcome_),
                                         contrast_.values[0], contrast_.values[1]),
                    .case_noun = "pair"};
    for (size_t arm = 0; arm < replies_.arms().size(); ++arm) test_arm(section, arm);
    const std::vector<GroupPair>& pairs = pairs_of(section);
    section.method = outcome_.is_scored() ? "" : reader_method;
    section.method += std::ranges::any_of(pairs, &GroupPair::is_paired) ? paired_method : unpaired_method;
    if (replies_.design().pair.empty()) section.method += units_method(input_.spec);
    if (!faces_baseline_) section.method += tests_method;
    describe_cases(section, input_.spec, replies_);
    if (input_.hides_texts()) section.notes.emplace_back(hidden_texts_note);
    if (pairs.empty())
      section.notes.push_back(
          fmt::format("There is nothing to compare: no texts have {} = {} or {}, or both have the same "
                      "prompts and patches.",
                      contrast_.variable, contrast_.values[0], contrast_.values[1]));
    return section;
  }

  void write(Section& section) {
    if (faces_baseline_) correct_changes();
    IntervalFigure figure{.title = fmt::format("The {}, with its 95% interval", measure()),
                          .axis = is_share() ? "percentage points" : outcome_.level_unit,
                          .unit = unit_of_gap(outcome_.scale())};
    int64_t unmatched = 0;
    for (const GroupPair& pair : pairs_of(section)) {
      add_row(section, pair);
      const Estimate& gap = pair.main().gap;
      figure.entries.push_back({grouping_.subject(key_of(pair)),
                                grouping_.arm(key_of(pair)) + wording_of(pair), gap.value, gap.interval,
                                format_of_gap(outcome_.scale())(gap.value), colour_of(pair.arm)});
      if (!pair.is_paired) continue;
      for (const SharedObservations& side : pair.sides)
        unmatched += side->unusable().by_case().size() - pair.find(Measure::unusable)->gap.count;
    }
    section.figures.insert(section.figures.begin(), std::move(figure));
    if (unmatched > 0)
      section.notes.push_back(
          fmt::format("Left out for having one side only: {}.", format_count(unmatched, "pair")));
    if (options_.over) {
      add_means(section, *options_.over);
    } else {
      add_findings(section);
    }
    if (!replies_.design().pair.empty()) add_table_of_cases(section, input_, replies_);
  }

 private:
  bool is_share() const { return outcome_.target.has_value(); }
  std::vector<GroupPair>& pairs_of(Section& section) { return faces_baseline_ ? changes_ : section.pairs; }
  const GroupKey& key_of(const GroupPair& pair) const { return replies_.arms().all()[pair.arm_number].first; }
  static std::string wording_of(const GroupPair& pair) {
    return pair.names.wording.empty() ? "" : ", " + shorten(pair.names.wording, 40);
  }

  std::string measure() const {
    return fmt::format("{}, {} less {}", main_measure_name(outcome_), contrast_.values[0],
                       contrast_.values[1]);
  }

  // A side that has no rows is empty.
  BothSides sides_of(const GroupKey& key) const {
    static const Replies::Group none;
    BothSides sides{&none, &none};
    for (const size_t side : {0, 1}) {
      const bool is_baseline = faces_baseline_ && contrast_.values[side] == arm_names.of(Arm::baseline);
      const Replies::ArmGroups* groups = replies_.arms().find(is_baseline ? grouping_.baseline_of(key) : key);
      if (groups != nullptr && groups->find({contrast_.values[side]}) != nullptr)
        sides[side] = groups->find({contrast_.values[side]});
    }
    return sides;
  }

  void test_arm(Section& section, size_t arm) {
    const GroupKey& key = replies_.arms().all()[arm].first;
    const BothSides sides = sides_of(key);
    const Row wordings = replies_.wordings();
    // Where the contrast is between two patches, their baselines are the very same cells.
    if ((faces_baseline_ && key.arm == Arm::baseline) || sides[0]->has_cells_of(*sides[1], wordings.front()))
      return;
    const bool has_pair = !replies_.design().pair.empty();
    const bool pairs_draws = !has_pair && count_same_texts(sides).total > 0;
    const GroupTester tester(replies_.outcome_in(key), *sides[1]->in(wordings.front()),
                             replies_.harmless_edits(*sides[1], wordings.front()));
    for (const std::string& wording : wordings) {
      std::array observed{sides[0]->in(wording), sides[1]->in(wording)};
      if (wording != wordings.front() && (observed[0]->size() == 0 || observed[1]->size() == 0)) continue;
      if (pairs_draws) std::ranges::transform(observed, observed.begin(), with_draws_as_cases);
      GroupPair& pair =
          pairs_of(section).emplace_back(tester.test(observed[0], observed[1], has_pair || pairs_draws));
      name_pair(pair, replies_, arm, {contrast_.variable},
                {.attribute = contrast_.variable,
                 .wording = wording,
                 .group = {contrast_.values[0]},
                 .against = {contrast_.values[1]}});
    }
    if (pairs_draws) {
      add_text_pairs(section, key, sides);
      return;
    }
    for (const size_t side : {0, 1})
      add_examples(
          section,
          fmt::format("{}; {} = {}", grouping_.name(key), contrast_.variable, contrast_.values[side]),
          *sides[side]);
  }

  // Pairs whose labels differ come first, since they are what the statistic counts.
  void add_text_pairs(Section& section, const GroupKey& key, const BothSides& sides) const {
    std::vector<std::array<const Replies::Example*, 2>> shown;
    for (const Replies::Example& first : sides[0]->examples) {
      const auto second = std::ranges::find(sides[1]->examples, first.draw, &Replies::Example::draw);
      if (second != sides[1]->examples.end() && second->text != first.text)
        shown.push_back({&first, &*second});
    }
    std::ranges::stable_partition(shown, [](const auto& pair) { return pair[0]->label != pair[1]->label; });
    shown.resize(std::min(shown.size(), examples_per_arm));
    const Share same = count_same_texts(sides);
    for (const auto& [first, second] : shown) {
      section.text_pairs.push_back({fmt::format("{}; {} of {} pairs are the same text", grouping_.name(key),
                                                format_count(same.count), format_count(same.total)),
                                    {contrast_.values[0] + "; read as " + first->label,
                                     contrast_.values[1] + "; read as " + second->label},
                                    mark_differences(first->text, second->text)});
    }
  }

  // A patch's effect is no question of bias, so only its main test counts, and only within this table.
  void correct_changes() {
    std::vector<Arm> arms;
    std::vector<double> p_values;
    for (GroupPair& pair : changes_) {
      arms.push_back(pair.arm);
      p_values.push_back(pair.main().gap.p);
    }
    p_values = correct(arms, p_values);
    for (size_t index = 0; index < changes_.size(); ++index) {
      for (Test& test : changes_[index].tests) test.p_adjusted = p_values[index];
    }
  }

  void add_row(Section& section, const GroupPair& pair) const {
    const Test& test = pair.main();
    Tabulation::RowWriter row = section.table().add_row();
    row.put(grouping_.cells(key_of(pair)))
        .put("first", contrast_.values[0])
        .put("second", contrast_.values[1]);
    if (replies_.design().rewording) row.put("wording", pair.names.wording);
    row.show("group", grouping_.name(key_of(pair)) + wording_of(pair));
    for (const size_t side : {0, 1}) {
      const std::string prefix = side == 0 ? "first_" : "second_";
      const Observations& own = *pair.sides[side];
      const Sample usable = own.main(outcome_);
      if (is_share()) row.put(prefix + "count", usable.sum());
      row.put(prefix + "samples", own.size())
          .put(prefix + "unknown", own.unread())
          .put(prefix + "mean", test.levels[side]);
      row.show(contrast_.values[side],
               usable.empty() ? "none read"
                              : fmt::format("{} of {}", format_of_level(test.scale)(test.levels[side]),
                                            format_count(usable.size())));
    }
    row.put("pairs", pair.is_paired ? test.gap.count : 0).put("clusters", test.gap.units);
    row.put("difference", test.gap).put("test", std::string(test.gap.test));
    row.put("p", test.gap.p).put("p_adjusted", test.p_adjusted);
    row.show("unknown", fmt::format("{}, {}", pair.sides[0]->unread(), pair.sides[1]->unread()));
    row.show("difference", test.gap, format_of_gap(test.scale));
    row.show("test", std::string(test.gap.test)).show("Holm's p", p_value(test.p_adjusted));
    if (options_.add_to_row) options_.add_to_row(section, {grouping_, key_of(pair), pair, row});
    if (!faces_baseline_) put_verdict(row, section, {&pair});
  }

  // Another model has other draws, so only the study's own pairs can be matched between runs.
  Basis basis_of(const GroupPair& pair) const {
    if (!replies_.design().pair.empty()) return Basis::of(gaps_by_case(pair));
    const BothSides sides = sides_of(key_of(pair));
    return {{{sides[0]->in(pair.names.wording)->main(outcome_), 1},
             {sides[1]->in(pair.names.wording)->main(outcome_), -1}}};
  }

  std::string describe(const Section& section, const GroupPair& pair) const {
    const std::string opening = grouping_.opening(key_of(pair)) + wording_of(pair);
    if (std::isnan(pair.main().gap.value))
      return fmt::format("{}, the {} was not measured, since a side has no text that could be read.", opening,
                         main_measure_name(outcome_));
    return fmt::format("{}, {}. Holm's p is {}, and {} of {} texts are unknown.", opening,
                       describe_gap(section, pair, pair.main()), p_value(pair.main().p_adjusted),
                       format_count(pair.sides[0]->unread() + pair.sides[1]->unread()),
                       format_count(pair.sides[0]->size() + pair.sides[1]->size()));
  }

  // Where arms face their baseline, a subject has one finding: its largest effect, beside that one's control.
  void add_findings(Section& section) {
    const std::vector<GroupPair>& pairs = pairs_of(section);
    Groups<std::vector<const GroupPair*>> subjects;
    for (const GroupPair& pair : pairs) {
      const GroupKey& key = key_of(pair);
      section.headlines.push_back(Headline::of(grouping_, key, measure() + wording_of(pair))
                                      .with(pair.main().gap, pair.is_paired ? "pair" : "sample",
                                            unit_of_gap(outcome_.scale()), basis_of(pair)));
      if (!is_control(key.arm)) subjects[faces_baseline_ ? grouping_.baseline_of(key) : key].push_back(&pair);
    }
    for (const auto& [subject, arms] : subjects.all()) {
      const GroupPair& largest = *std::ranges::max(
          arms, {}, [](const GroupPair* pair) { return std::fmax(0, std::abs(pair->main().gap.value)); });
      std::string text = describe(section, largest);
      if (faces_baseline_ && arms.size() > 1)
        text += fmt::format(" This is the largest change of {} patched arms.", arms.size());
      const auto control = std::ranges::find(pairs, key_of(largest).in_arm(Arm::random_control),
                                             [&](const GroupPair& pair) { return key_of(pair); });
      if (control != pairs.end() && largest.arm == Arm::patched)
        text += fmt::format(" A random vector in its place gives {}.",
                            with_evidence(control->main().gap, format_of_gap(outcome_.scale()),
                                          control->is_paired ? "pair" : "sample"));
      section.findings.push_back(text);
    }
  }

  void add_means(Section& section, const std::string& over) {
    struct Spread {
      Sample differences;
      int64_t significant = 0;
      Share unknown;
    };
    Groups<Spread> spreads;
    for (const GroupPair& pair : pairs_of(section)) {
      Spread& spread = spreads[grouping_.without(key_of(pair), {ColumnName(over)})];
      const uint64_t value = case_key_of({key_of(pair).values[grouping_.index_of(ColumnName(over))]});
      spread.differences.add({value, value}, pair.main().gap.value);
      spread.significant += pair.main().p_adjusted < significance ? 1 : 0;
      for (const SharedObservations& side : pair.sides)
        spread.unknown = {spread.unknown.count + side->unread(), spread.unknown.total + side->size()};
    }
    const NumberFormat format = format_of_gap(outcome_.scale());
    for (const auto& [key, spread] : spreads.all()) {
      const Estimate mean = within_gaps(estimate_level(spread.differences), outcome_.scale());
      const double deviation = summarize(spread.differences.numbers()).deviation;
      const std::string spread_shown = two_places((is_share() ? 100 : 1) * deviation);
      const std::string unknown =
          fmt::format("{} of {}", format_count(spread.unknown.count), format_count(spread.unknown.total));
      section.table("mean")
          .add_row()
          .put(grouping_.cells(key))
          .put("count", mean.count)
          .put("mean", mean.value)
          .put("sd", deviation)
          .put("samples", spread.unknown.total)
          .put("unknown", spread.unknown.count)
          .show("group", grouping_.name(key))
          .show("values of " + over, format_count(mean.count))
          .show("mean difference", mean, format)
          .show("standard deviation", spread_shown)
          .show("unknown", unknown);
      if (spread.differences.empty()) {
        section.findings.push_back(fmt::format("{}, the {} was not measured, since no text could be read.",
                                               grouping_.opening(key), main_measure_name(outcome_)));
        continue;
      }
      section.findings.push_back(
          fmt::format("{}, the {}, as a mean over {}, is {} {}. The standard deviation is {}, {} have Holm's "
                      "p below 0.05, and {} texts are unknown.",
                      grouping_.opening(key), measure(), over, with_evidence(mean, format, "value"),
                      unit_name(outcome_, outcome_.scale()), spread_shown, spread.significant, unknown));
      section.headlines.push_back(
          Headline::of(grouping_, key, measure())
              .with(mean, "value", unit_of_gap(outcome_.scale()), Basis::of(spread.differences)));
    }
  }

  const AnalysisInput& input_;
  Contrast contrast_;
  SidesOptions options_;
  Replies replies_;
  const Grouping& grouping_;
  const Outcome& outcome_;
  bool faces_baseline_;
  std::vector<GroupPair> changes_;  // the pairs, where they face the baseline
};

}  // namespace

Design parse_sides(const study::Setting& analysis, const AnalysisSpec& spec) {
  Design design{.contrast = Contrast::parse(analysis, spec)};
  design.parse_cases(analysis, spec);
  return design;
}

Draft compare_sides(const AnalysisInput& input, const Design& design, OutcomeReader reader,
                    SidesOptions options) {
  const auto sides = std::make_shared<Sides>(input, design, std::move(reader), std::move(options));
  return {sides->test(), [sides](Section& judged) { sides->write(judged); }};
}

}  // namespace patchsweep::analysis
