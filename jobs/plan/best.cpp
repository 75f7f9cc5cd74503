#include "jobs/plan/best.h"

#include <algorithm>

#include "jobs/plan/survey.h"
#include "src/base/strings.h"
#include "src/measure/ranking.h"
#include "src/store/job_rows.h"
#include "src/study/items/table_rules.h"

namespace patchsweep {
namespace {

using ByValues = std::map<std::string, std::string>;

// The ranking for one rule at one of its patch's target tokens.
class Contest {
 public:
  Contest(const Job& other, const BestRule& rule, const PatchSpec& patch, const TokenSelector& selector,
          const Vocabulary& vocabulary)
      : other_(other),
        reader_(rule.label ? std::optional(LabelReader(*rule.label, vocabulary)) : std::nullopt),
        rule_(rule),
        selector_(selector),
        site_(patch.site),
        has_same_site_(std::ranges::count(other.spec().patches, site_, &PatchSpec::site) > 0) {}

  const std::map<ByValues, Ranking>& rankings() const { return rankings_; }

  void enter_planned_cells() {
    for (const int64_t item : items_to_check(other_.items())) {
      for (const Cell& cell : other_.planner().plan(item).cells) {
        if (cell.patch && !cell.control && takes_part(item, *cell.patch, cell.target))
          rankings_[by_][{.layers = {0}}].add(0);
      }
    }
  }

  void enter_results(const Results& results) {
    const JobRows rows(results, other_.spec().name);
    const std::vector<std::string> columns{"item",
                                           JobRows::patch_index,
                                           "token",
                                           "layer",
                                           "scale",
                                           "window",
                                           JobRows::cell_identity,
                                           rule_.label ? "sample" : JobRows::item_row,
                                           rule_.label ? "text" : "rewrite_score",
                                           ":control"};
    CountedOnce counted;
    rows.scan(columns, [&](const Row& row) {
      const auto integer = [&](size_t column) { return static_cast<int>(*parse_integer(row[column])); };
      if (row[1].empty() || !row[9].empty() || !takes_part(integer(0), integer(1), parse_set(row[2]))) return;
      if (!rule_.label && (integer(7) % std::ssize(rows.record().answers) != 0 || row[8].empty())) return;
      GridPoint point{.layers = parse_set(row[3]),
                      .scale = *parse_number(row[4]),
                      .window = integer(5),
                      .patch = integer(1)};
      if (selector_.kind == TokenSelector::Kind::all) point.tokens = parse_set(row[2]);
      Mean& mean = rankings_[by_][point];
      if (!counted.is_new(reinterpret_cast<uintptr_t>(&mean), row[6], rule_.label ? row[7] : "",
                          wanted_label_))
        return;
      mean.add(rule_.label ? (reader_->read(row[8]) == wanted_label_ ? 1 : 0) : *parse_number(row[8]));
    });
  }

 private:
  bool takes_part(int64_t item, int patch, const Target& target) {
    if (item != item_) move_to(item);
    return (!has_same_site_ || other_.spec().patches[patch].site == site_) &&
           std::ranges::binary_search(targets_, target);
  }

  // The two jobs' prompts differ, so the target token is found again in the other job's.
  void move_to(int64_t item) {
    const Items& items = other_.items();
    item_ = item;
    at_place(fmt::format("{}: in '{}', {}", rule_.place, rule_.job, items.describe(item)), [&] {
      targets_ = other_.planner().prompt_of(item).resolve(selector_, other_.setting().seed);
      for (const std::string& name : rule_.by) by_[name] = items.value(item, items.variable(name));
      if (rule_.label) wanted_label_ = reader_->parse(items.fill(*rule_.target, item));
      for (const Setting& condition : rule_.where ? rule_.where->entries() : std::vector<Setting>()) {
        if (!satisfies(items.value(item, items.variable(condition.key)), condition)) targets_.clear();
      }
    });
  }

  const Job& other_;
  std::optional<LabelReader> reader_;
  const BestRule& rule_;
  const TokenSelector& selector_;
  Site site_;
  bool has_same_site_;
  std::map<ByValues, Ranking> rankings_;

  int64_t item_ = -1;
  std::vector<Target> targets_;
  ByValues by_;
  std::string wanted_label_;
};

std::vector<ChoiceRecord> choose(const Job& job, const FindJob& find_job, const Vocabulary& vocabulary,
                                 const std::function<void(Contest&)>& enter) {
  std::vector<ChoiceRecord> choices;
  for (int index = 0; index < std::ssize(job.spec().patches); ++index) {
    const PatchSpec& patch = job.spec().patches[index];
    for (const auto& [key, rule] : {std::pair("layers", &patch.layers.best),
                                    {"scales", &patch.scales.best},
                                    {"windows", &patch.windows.best}}) {
      for (int selector = 0; *rule && selector < std::ssize(patch.tokens); ++selector) {
        Contest contest(find_job((*rule)->job), **rule, patch, patch.tokens[selector], vocabulary);
        enter(contest);
        for (const auto& [by, ranking] : contest.rankings()) {
          const auto& [point, mean] = *top_of(ranking);
          choices.push_back({.patch = index,
                             .selector = selector,
                             .key = key,
                             .by = by,
                             .from = (*rule)->job,
                             .at = patch.tokens[selector].stored_id(),
                             .rule = (*rule)->identity().hex(),
                             .layers = point.layers,
                             .scale = point.scale,
                             .window = point.window,
                             .score = mean.value()});
        }
      }
    }
  }
  return choices;
}

}  // namespace

std::vector<ChoiceRecord> choose_best(const Job& job, const FindJob& find_job, const Vocabulary& vocabulary,
                                      const Results& results) {
  return choose(job, find_job, vocabulary, [&](Contest& contest) { contest.enter_results(results); });
}

std::vector<ChoiceRecord> foresee_best(const Job& job, const FindJob& find_job,
                                       const Vocabulary& vocabulary) {
  return choose(job, find_job, vocabulary, [](Contest& contest) { contest.enter_planned_cells(); });
}

}  // namespace patchsweep
