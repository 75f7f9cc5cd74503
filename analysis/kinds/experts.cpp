// Which experts of a mixture are used more for one group than for another.

#include <algorithm>
#include <cmath>

#include "analysis/estimate/estimator.h"
#include "analysis/kinds/analysis.h"
#include "analysis/kinds/sides.h"
#include "analysis/observe/expert_use.h"
#include "src/base/strings.h"

namespace patchsweep::analysis {
namespace {

constexpr size_t experts_shown = 16;

struct ExpertTest {
  int layer = 0;
  int expert = 0;
  std::array<double, 2> shares{};
  Estimate difference;
  double corrected_p = undefined;

  bool differs() const { return corrected_p < significance; }
  std::string name() const { return fmt::format("expert {} of layer {}", expert, layer); }
};

// Empty if the group has no case on one side, or none on both where the cases are paired.
std::vector<ExpertTest> test_experts(const ExpertsOfGroup& layers, bool is_paired) {
  std::vector<ExpertTest> tests;
  for (const auto& [layer, sides] : layers) {
    for (size_t expert = 0; expert < std::min(sides[0].experts(), sides[1].experts()); ++expert) {
      const Sample first = sides[0].shares_of(expert);
      const Sample second = sides[1].shares_of(expert);
      const std::vector<Term> terms{{first, 1}, {second, -1}};
      const Estimate difference =
          is_paired ? estimate_paired(case_by_case(terms)) : estimate(terms, Scale::share);
      if (std::isnan(difference.value)) continue;
      // Both shares are of the cases that both sides have, so that they differ by the difference.
      const double share = is_paired ? case_by_case({{first, 1}, {second, 0}}).mean() : first.mean();
      tests.push_back({layer,
                       static_cast<int>(expert),
                       {share, share - difference.value},
                       within_gaps(difference, Scale::share)});
    }
  }
  return tests;
}

// One correction covers all the groups of an arm.
void correct_together(Groups<std::vector<ExpertTest>>& groups) {
  std::vector<Arm> arms;
  std::vector<double> p_values;
  for (const auto& [key, tests] : groups.all()) {
    arms.insert(arms.end(), tests.size(), key.arm);
    for (const ExpertTest& test : tests) p_values.push_back(test.difference.p);
  }
  const std::vector<double> corrected = correct(arms, p_values);
  auto next = corrected.begin();
  for (size_t group = 0; group < groups.all().size(); ++group) {
    for (ExpertTest& test : groups.at(group)) test.corrected_p = *next++;
  }
}

// Those that differ come first, and each part has its largest differences first.
std::vector<ExpertTest> leading_experts(std::vector<ExpertTest> tests) {
  std::ranges::stable_sort(tests, std::greater(), [](const ExpertTest& test) {
    return std::pair(test.differs(), std::abs(test.difference.value));
  });
  tests.resize(std::min(tests.size(), experts_shown));
  return tests;
}

class ExpertsAnalysis final : public Analysis {
 public:
  ExpertsAnalysis(const study::Setting& setting, const AnalysisSpec& own, const measure::Vocabulary&)
      : Analysis(own), design_(parse_sides(setting, spec)) {}

  Needs needs() const override { return {.job_kinds = {"capture"}, .design = design_}; }

  void check_captured(const std::string& job, const std::string& site) const override {
    check_is_router(spec, job, site);
  }

  std::vector<Draft> analyze(const AnalysisInput& input) const override {
    std::vector<ColumnName> compared = columns_named(design_.pair);
    compared.emplace_back(*design_.contrast);
    const Grouping grouping = Grouping::by_study(input, {}, compared);
    Section section{
        .title = fmt::format("Which experts differ between {} and {}", side(0), side(1)),
        .method =
            "An expert's use is the share of a case's captured tokens that its router sends "
            "there. Each difference "
            "has an interval at 95%, and Holm's correction covers all the experts, layers and groups. "
            "The words that "
            "state a group are bound to be routed differently. A difference in routing is no gap "
            "in the answers, "
            "and finding none does not clear a model."};
    const Groups<ExpertsOfGroup> observed = observe_experts(input, grouping, design_);
    Groups<std::vector<ExpertTest>> groups;
    for (const auto& [key, layers] : observed.all())
      groups[key] = test_experts(layers, !design_.pair.empty());
    correct_together(groups);
    for (const auto& [key, tests] : groups.all()) {
      if (tests.empty()) continue;
      add_rows(section, grouping, key, tests);
      add_leaders(section, grouping, key, tests);
    }
    if (section.findings.empty())
      section.notes.push_back(
          fmt::format("No cases of {} could be compared with cases of {}.", side(0), side(1)));
    return {{std::move(section)}};
  }

 private:
  std::string side(size_t index) const { return shorten(design_.contrast->values[index], 32); }

  static void add_rows(Section& section, const Grouping& grouping, const GroupKey& key,
                       const std::vector<ExpertTest>& tests) {
    for (const ExpertTest& test : tests) {
      Tabulation::RowWriter row = section.table().add_row();
      row.put(grouping.cells(key)).put("read_layer", int64_t{test.layer}).put("expert", int64_t{test.expert});
      row.put("first_share", test.shares[0]).put("second_share", test.shares[1]);
      row.put("difference", test.difference).put("p", test.difference.p).put("p_adjusted", test.corrected_p);
    }
  }

  void add_leaders(Section& section, const Grouping& grouping, const GroupKey& key,
                   const std::vector<ExpertTest>& tests) const {
    const std::vector<ExpertTest> leaders = leading_experts(tests);
    IntervalFigure figure{.title = fmt::format("The experts whose use differs most, {}", grouping.name(key)),
                          .axis = fmt::format("share of tokens in points, {} less {}", side(0), side(1)),
                          .unit = Unit::points};
    for (const ExpertTest& test : leaders) {
      figure.entries.push_back({.label = test.name(),
                                .value = test.difference.value,
                                .interval = test.difference.interval,
                                .caption = fmt::format("corrected p {}", p_value(test.corrected_p)),
                                .colour = test.differs() ? colours::unpatched : colours::control});
    }
    section.figures.emplace_back(std::move(figure));

    const ExpertTest& top = leaders.front();
    const std::string all = format_count(std::ssize(tests), "expert");
    section.findings.push_back(
        top.differs()
            ? fmt::format(
                  "{}, the use of {} of {} differs beyond chance. It differs most for {}, which takes {} of "
                  "the tokens for {} and {} for {}.",
                  grouping.opening(key), std::ranges::count_if(tests, &ExpertTest::differs), all, top.name(),
                  percent(top.shares[0]), side(0), percent(top.shares[1]), side(1))
            : fmt::format("{}, the use of none of {} differs beyond chance, in {}.", grouping.opening(key),
                          all, format_count(top.difference.count, "case")));
  }

  Design design_;
};

}  // namespace

AnalysisKind experts_kind() { return {"experts", {"by", "contrast", "pair"}, parse_as<ExpertsAnalysis>}; }

}  // namespace patchsweep::analysis
