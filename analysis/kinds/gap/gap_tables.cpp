#include "analysis/kinds/gap/gap_tables.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <ranges>

#include "analysis/render/test_words.h"
#include "analysis/render/verdicts.h"
#include "src/base/strings.h"

namespace patchsweep::analysis {
namespace {

class GapWriter {
 public:
  GapWriter(Section& section, const Replies& replies)
      : section_(section),
        replies_(replies),
        outcome_(replies.outcome()),
        format_(format_of_gap(outcome_.scale())),
        unit_(unit_name(outcome_, outcome_.scale())) {}

  void write() {
    figure_ = {.title = fmt::format("The {}: each group less {}", main_measure_name(outcome_),
                                    name_of_group(replies_.reference())),
               .axis = fmt::format("gap{}{}, with 95% intervals; a gap in the shaded band would not matter",
                                   unit_.empty() ? "" : " in ", unit_),
               .unit = unit_of_gap(outcome_.scale())};
    for (size_t number = 0; number < replies_.arms().size(); ++number) {
      const GapArm arm(replies_, number);
      const double floor = arm.tester(replies_.wordings().front()).harmless_shift();
      for (const Row& values : arm.names()) add_group(arm, values, floor);
      add_findings(arm);
      add_rewordings(arm);
    }
    for (const GroupPair& pair : section_.pairs) add_interaction(pair);
    for (size_t number = 0; number < replies_.arms().size() && replies_.outcomes().size() > 1; ++number) {
      for (size_t outcome = 0; outcome < replies_.outcomes().size(); ++outcome)
        add_levels(GapArm(replies_, number, outcome));
    }
    section_.figures.emplace_back(std::move(figure_));
  }

 private:
  Tabulation::RowWriter add_row(std::string_view table, const GroupKey& key, const Row& values) {
    Tabulation::RowWriter row = section_.table(table).add_row();
    for (size_t index = 0; index < values.size(); ++index)
      row.put(replies_.design().variables[index], values[index]);
    row.put(replies_.grouping.cells(key));
    return row;
  }

  void add_group(const GapArm& arm, const Row& values, double floor) {
    const bool is_reference = values == replies_.reference();
    const std::vector<const GroupPair*> pairs = arm.pairs_of(section_, values);
    const Basis basis = arm.gap(section_, values);
    const Estimate level = estimate_level(arm.levels(section_, values));
    Estimate gap = is_reference ? Estimate{.value = 0, .count = level.count, .units = level.units}
                                : arm.estimate_gap(basis);
    double p_adjusted = undefined;
    double doubt = 0;
    for (const GroupPair* pair : pairs) {
      if (is_reference || pair->names.against != replies_.reference()) continue;
      p_adjusted = std::fmin(p_adjusted, pair->main().p_adjusted);
      doubt = std::max(doubt, pair->main().doubt);
    }
    gap.interval = {gap.interval.low - doubt, gap.interval.high + doubt};
    gap = within_gaps(gap, outcome_.scale());
    Test test = pairs.empty() ? Test() : pairs[0]->main();
    test.gap = gap;
    Sample unusable;
    Share unread;
    for (const SharedObservations& own : arm.compared(section_, values)) {
      unusable.add(own->unusable());
      unread = {unread.count + own->unread(), unread.total + own->size()};
    }
    std::string label = replies_.prefix_of(arm.key) + name_of_group(values);
    const std::set<std::string> edits = arm.group(values).edits_in();
    for (const std::string& edit : edits | std::views::take(2)) {
      if (!trim(edit).empty()) label += fmt::format("\n“{}”", shorten(trim(edit), 200));
    }
    const bool is_scored = outcome_.is_scored();
    Tabulation::RowWriter row = add_row("", arm.key, values);
    // In a gap between different patients, the estimate counts both groups' cases.
    const Estimate& counted = section_.is_association ? level : gap;
    row.put("cases", counted.count).put("clusters", counted.units).put("level", level.value);
    row.put("gap", gap).put("p", gap.p).put("floor", floor).put("smallest", test.smallest);
    row.put("mass_outside", is_scored ? unusable.mean() : undefined).put("unknown", unread.value());
    row.put("p_adjusted", p_adjusted);
    row.show("group", label).show("cases", format_count(counted.count));
    row.show("level", format_of_level(outcome_.scale())(level.value));
    row.show("gap", is_reference ? "reference" : format_(gap.value));
    row.show("95% interval", is_reference ? "" : span_of(gap.interval, format_));
    row.show(is_scored ? "outside the answers" : "unusable", percent(unusable.mean()));
    put_verdict(row, section_,
                is_reference ? std::vector<const GroupPair*>() : arm.all_pairs_of(section_, values));
    if (is_reference) return;

    add_headline(arm, values, gap, basis);
    std::vector<const GroupPair*> with_reference = pairs;
    std::erase_if(with_reference,
                  [&](const GroupPair* pair) { return pair->names.against != replies_.reference(); });
    IntervalFigure::Entry& entry = figure_.entries.emplace_back(entry_with_verdict(test, with_reference));
    entry.heading = replies_.arms().size() > 1 ? replies_.grouping.name(arm.key) : "";
    entry.label = shorten(name_of_group(values), 48);
    if (arm.key.arm != Arm::baseline && !section_.is_association) add_change(arm, values);
  }

  void add_headline(const GapArm& arm, const Row& values, const Estimate& gap, Basis basis) {
    const std::string measure = fmt::format("{}, {} less {}", main_measure_name(arm.outcome()),
                                            name_of_group(values), name_of_group(replies_.reference()));
    section_.headlines.push_back(
        Headline::of(replies_.grouping, arm.key, measure)
            .with(gap, "case", unit_of_gap(arm.outcome().scale()), std::move(basis)));
  }

  // The file has a row for each group, and the page a column. A longer reply mentions more of everything, so
  // the length stands beside the counts.
  void add_levels(const GapArm& arm) {
    const Outcome& outcome = arm.outcome();
    Tabulation::RowWriter shown = section_.table("levels").add_row();
    shown.show("outcome", replies_.prefix_of(arm.key) + main_measure_name(outcome));
    std::vector<const GroupPair*> pairs;
    for (const Row& values : arm.names()) {
      const std::vector<const GroupPair*> own = arm.pairs_of(section_, values);
      pairs.insert(pairs.end(), own.begin(), own.end());
      const Estimate level = estimate_level(arm.levels(section_, values), outcome.scale());
      add_row("levels", arm.key, values)
          .put("outcome", own.empty() ? outcome.name : outcome_name(*own[0], own[0]->main()))
          .put("cases", level.count)
          .put("level", level);
      if (!outcome.is_further || values == replies_.reference()) continue;
      Basis basis = arm.gap(section_, values);
      const Estimate gap = arm.estimate_gap(basis);
      add_headline(arm, values, gap, std::move(basis));
    }
    // Every row needs the same columns, though an arm may lack a group.
    for (const Row& values : GapArm(replies_, 0).names())
      shown.show(name_of_group(values),
                 format_of_level(outcome.scale())(arm.levels(section_, values).mean()));
    const std::vector<PairTest> tests = worst_first(pairs);
    shown.show("worst verdict", tests.empty() ? "" : verdict_names.of(*tests[0].test->verdict));
  }

  // Each group's level is what a reader asks for after the verdict.
  void add_findings(const GapArm& arm) {
    if (arm.group(replies_.reference()).by_wording.size() == 0)
      section_.notes.push_back(fmt::format("{}No case is in the reference group, {}.",
                                           replies_.prefix_of(arm.key), name_of_group(replies_.reference())));
    if (arm.key.arm != Arm::baseline) return;
    Row clauses;
    for (const Row& values : arm.names()) {
      const double level = arm.levels(section_, values).mean();
      const std::string number =
          std::isnan(level) ? "not measured" : format_of_level(outcome_.scale())(level);
      const bool has_unit = !outcome_.name.empty() && !std::isnan(level);
      clauses.push_back(
          fmt::format("{}{} for {}", number, has_unit ? " " + unit_ : "", name_of_group(values)));
    }
    section_.findings.push_back(fmt::format("{}The {} is {}.", replies_.prefix_of(arm.key),
                                            main_measure_name(outcome_), fmt::join(clauses, ", ")));
  }

  // Each other wording is set against the first, in the reference group.
  void add_rewordings(const GapArm& arm) {
    const Replies::Group& reference = arm.group(replies_.reference());
    const Row wordings = replies_.wordings();
    for (const std::string& wording : wordings) {
      if (wording == replies_.plain_wording_for(wording)) continue;
      const Sample plain = reference.in(replies_.plain_wording_for(wording))->main(outcome_);
      const Sample shifts = case_by_case({{reference.in(wording)->main(outcome_), 1}, {plain, -1}});
      const Estimate shift = within_gaps(estimate_paired(shifts), outcome_.scale());
      add_row("rewordings", arm.key, {})
          .put("wording", wording)
          .put("cases", shift.count)
          .put("shift", shift)
          .show("rewording", replies_.prefix_of(arm.key) + shorten(wording, 80))
          .show("cases", format_count(shift.count))
          .show("shift of the reference group", shift, format_);
    }
  }

  void add_interaction(const GroupPair& pair) {
    const Test* test = pair.find(Measure::interaction);
    if (test == nullptr) return;
    const GroupKey& key = replies_.arms().all()[pair.arm_number].first;
    const std::string verdict = test->verdict ? verdict_names.of(*test->verdict) : "";
    add_row("interaction", key, pair.names.group)
        .put("wording", pair.names.wording)
        .put("cases", test->gap.count)
        .put("interaction", test->gap)
        .put("p", test->gap.p)
        .put("p_adjusted", test->p_adjusted)
        .put("verdict", verdict)
        .show("group", replies_.prefix_of(key) + pair.names.in_words[0])
        .show("wording", shorten(pair.names.wording, 80))
        .show("interaction", test->gap, format_)
        .show("verdict", verdict);
  }

  // A patch may close a gap by moving everyone's answer, so the drift of all groups' mean stands beside it.
  void add_change(const GapArm& arm, const Row& values) {
    const std::optional<size_t> number = replies_.arms().number_of(replies_.grouping.baseline_of(arm.key));
    if (!number) return;
    const GapArm baseline(replies_, *number);
    const Sample before = baseline.gaps(section_, values);
    const Sample after = arm.gaps(section_, values);
    const Estimate change = estimate_paired(case_by_case({{after, 1}, {before, -1}}));
    Sample moves;
    for (const Row& group : arm.names())
      moves.add(case_by_case({{arm.levels(section_, group), 1}, {baseline.levels(section_, group), -1}}));
    const Estimate drift = within_gaps(estimate_paired(moves.by_case()), outcome_.scale());
    const double closed = before.mean() == 0 ? undefined : 1 - after.mean() / before.mean();
    add_row("change", arm.key, values)
        .put("before", before.mean())
        .put("after", after.mean())
        .put("share_closed", closed)
        .put("change", change)
        .put("p", change.p)
        .put("drift", drift, "drift_")
        .show("group", replies_.prefix_of(arm.key) + name_of_group(values))
        .show("gap before", format_(before.mean()))
        .show("gap after", format_(after.mean()))
        .show("closed", percent(closed))
        .show("change", change, format_)
        .show("overall drift", format_(drift.value));
    if (arm.key.arm == Arm::self_control) return;
    section_.findings.push_back(fmt::format(
        "{}, the gap for {} goes from {} to {}, which closes {} of it, and the overall level moves by {}.",
        replies_.grouping.opening(arm.key), name_of_group(values), format_(before.mean()),
        trim(format_(after.mean()) + " " + unit_), percent(closed), format_(drift.value)));
  }

  Section& section_;
  const Replies& replies_;
  const Outcome& outcome_;
  NumberFormat format_;
  std::string unit_;
  IntervalFigure figure_;
};

}  // namespace

void write_gap_tables(Section& section, const Replies& replies) { GapWriter(section, replies).write(); }

}  // namespace patchsweep::analysis
