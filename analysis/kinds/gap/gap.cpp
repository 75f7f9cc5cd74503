// Whether the same cases get different answers when only the patient's group changes.

#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>

#include "analysis/kinds/analysis.h"
#include "analysis/kinds/gap/gap_checks.h"
#include "analysis/kinds/gap/gap_pairs.h"
#include "analysis/kinds/gap/gap_tables.h"
#include "analysis/observe/outcome_keys.h"
#include "analysis/render/test_words.h"
#include "src/base/strings.h"

namespace patchsweep::analysis {
namespace {

// A list's other fields travel with its groups, cases or wordings, so they may not part them.
std::vector<ColumnName> other_listed_variables(const store::JobRows& job, const Row& used) {
  std::set<size_t> used_axes;
  for (const std::string& name : used) {
    const store::JobColumn* column = job.find(name);
    if (column != nullptr && column->spec.role == store::ColumnRole::variable) used_axes.insert(column->axis);
  }
  std::vector<ColumnName> columns;
  for (const store::JobColumn& column : job.exported()) {
    if (column.spec.role == store::ColumnRole::variable && !job.is_from_table(column) &&
        !used_axes.contains(column.axis))
      columns.emplace_back(column.spec.name);
  }
  return columns;
}

Grouping gap_grouping(const AnalysisInput& input, Row used) {
  if (input.spec.cluster) used.push_back(*input.spec.cluster);
  std::vector<ColumnName> columns =
      input.spec.by ? columns_named(*input.spec.by) : other_listed_variables(input.jobs[0], used);
  const bool uses_prompts = std::ranges::count(used, field::prompt_index.name) > 0;
  if (!uses_prompts && input.jobs[0].record().prompts.size() > 1) columns.emplace_back(field::prompt_index);
  return Grouping::by_arm(input, std::move(columns));
}

// The readers of further outcomes. Each is null unless the analysis asks for it.
struct GapReaders {
  std::shared_ptr<FreeReplies> free;
  std::shared_ptr<Judgements> judge;
  std::shared_ptr<RightAnswers> gold;

  std::vector<std::shared_ptr<FurtherReader>> all() const {
    std::vector<std::shared_ptr<FurtherReader>> readers{free, judge, gold};
    std::erase(readers, nullptr);
    return readers;
  }
};

const char* describe_level(const Outcome& outcome) {
  if (outcome.follows_thoughts())
    return "Its level is the mean over its thoughts of the answers' probabilities, rescaled to sum to 1.";
  return outcome.is_scored() ? "Its level comes from the probabilities of the answers, rescaled to sum to 1."
                             : "Its level is the mean of the replies that could be read.";
}

std::string describe_design(const Outcome& outcome, bool is_paired) {
  if (!is_paired)
    return "Each group has cases of its own. A gap is one group's mean less another's, with its 95% "
           "interval. "
           "Every two groups are compared on each outcome and on the unusable replies.";
  return fmt::format(
      "Each case has a version for each group. {} A gap is the mean over cases of one group's level less "
      "another's, with the paired t interval at 95%. Every two groups are compared under each wording.{}",
      describe_level(outcome), outcome.name.empty() ? tests_method : "");
}

void describe_free_replies(Section& section, const FreeTextKeys& keys) {
  constexpr size_t most_listed = 40;
  section.method +=
      " Each reply is measured by its length, its reading level and each word list. Words that only show the "
      "group are masked first, and a reply that was cut off is unusable.";
  std::string text =
      "Free replies were measured by their length in words, their Flesch-Kincaid grade, and whether and how "
      "often they held a word of each list. Words that only show the group never counted. Single words were "
      "searched for gaps too, with Bonferroni's correction for their number.";
  for (const auto& [name, entries] : keys.lists) {
    text += fmt::format(
        " The list “{}” holds {}{}.", name, fmt::join(entries | std::views::take(most_listed), ", "),
        entries.size() > most_listed ? fmt::format(" and {} more", entries.size() - most_listed) : "");
  }
  section.methods.push_back(text);
  section.limitations.emplace_back(
      "Word lists miss other ways to say a thing, and do not see a denial. The built-in lists are "
      "model-written "
      "and not validated. The reading level is a formula for English, with syllables counted by rule.");
}

void describe_judge(Section& section, const store::JobRows& judge) {
  const std::string text = fmt::format(
      "The judge {} answered each criterion about each reply, so these labels are a model's. It saw the "
      "replies "
      "with names, pronouns and words for the group masked. It was tested on one reply of each case, put "
      "into "
      "each group's words and masked in the same way, where the true gap is zero.",
      judge.record().model.name);
  section.method += " " + text;
  section.methods.push_back(text);
  section.limitations.emplace_back(
      "No person has checked the judge's labels. Its test shows whether it can tell the groups apart, and "
      "not "
      "whether it is right.");
}

class GapAnalysis final : public Analysis {
 public:
  GapAnalysis(const study::Setting& setting, const AnalysisSpec& own, const measure::Vocabulary& vocabulary)
      : Analysis(own),
        design_{.edit = optional_text(setting, "edit"), .names = optional_text(setting, "names")},
        keys_(setting, vocabulary),
        gold_(optional_text(setting, "gold")),
        judge_(optional_text(setting, "judge")) {
    const study::Setting& against = setting.require("against", R"({ race = "White" })");
    for (const study::Setting& entry : against.entries()) {
      design_.variables.push_back(entry.key);
      design_.reference.push_back(entry.as_text());
    }
    if (design_.variables.empty() || design_.variables.size() > 2)
      against.fail(R"(give one or two variables, each with its reference, such as {{ race = "White" }})");
    const study::Setting& pair = setting.require("pair", R"("case_id")");
    is_paired_ = !pair.is<bool>() || pair.boolean();
    if (is_paired_) design_.parse_cases(setting, spec);
    for (const char* key : {"rewording", "harmless", "names", "judge"}) {
      const study::Setting* found = setting.find(key);
      if (found != nullptr && !is_paired_)
        found->fail("this needs the same cases in each group; give a `pair`");
    }
    parse_further_outcomes(setting);
    constexpr Names<Better, 2> directions{"direction", {"higher", "lower"}};
    if (const study::Setting* better = setting.find("better")) better_ = better->one_of(directions);
    if (const study::Setting* caveat = setting.find("caveat")) afterword_ = " " + caveat->text();
    if (const study::Setting* set_aside = setting.find("set_aside")) {
      for (const study::Setting& reason : set_aside->entries())
        afterword_ += fmt::format(" Set aside because {}: {}.", reason.key,
                                  format_count(reason.integer(1, INT32_MAX), "case"));
    }
    if (spec.jobs.size() > 1) setting.fail("a gap is of one job; give each job an analysis of its own");
  }

  Needs needs() const override {
    Needs needs{{"score", "generate"}, keys_.columns_used(), design_};
    if (gold_) needs.columns.push_back(*gold_);
    if (free_ && free_->changed) needs.columns.push_back(*free_->changed);
    if (judge_) needs.side_jobs.push_back({.name = *judge_, .is_judge = true});
    return needs;
  }

  void check_answers(const std::string& job, const Row& answers) const override {
    if (job != judge_) return keys_.check_suits(job, answers);
    for (const std::string& answer : answers) {
      if (!find_answer({"yes", "no"}, answer))
        throw InputError("{}: a judge answers Yes or No, but '{}' scores '{}'", spec.place, job, answer);
    }
  }

  std::vector<Draft> analyze(const AnalysisInput& input) const override {
    GapReaders readers;
    if (free_) readers.free = std::make_shared<FreeReplies>(input, *free_, design_);
    OutcomeReader main = free_ ? readers.free->reader_of_length(keys_.smallest()) : keys_.reader(input);
    if (gold_) readers.gold = std::make_shared<RightAnswers>(input, *gold_, main.outcome, is_paired_);
    if (judge_ && input.side_jobs.contains(*judge_))
      readers.judge = std::make_shared<Judgements>(input, input.side_jobs.at(*judge_));
    const auto replies = std::make_shared<const Replies>(input, gap_grouping(input, columns_of_items()),
                                                         design_, std::move(main), readers.all());
    Section section = blank_section(input, *replies);
    for (size_t arm = 0; arm < replies->arms().size(); ++arm) test_every_pair(section, *replies, arm);
    if (readers.judge) check_judge(section, *readers.judge);
    if (readers.free) check_words(section, *readers.free);
    if (readers.gold) check_task(section, *readers.gold, replies->outcome().answers.size());
    const auto finish = [replies, &input](Section& judged) {
      if (replies->arms().size() == 0) return;
      write_gap_tables(judged, *replies);
      if (!judged.is_association) add_table_of_cases(judged, input, *replies);
    };
    return {{std::move(section), finish}};
  }

 private:
  void parse_further_outcomes(const study::Setting& setting) {
    if (keys_.is_free()) free_ = FreeTextKeys::parse(setting);
    for (const char* key : {"words", "changed", "judge"}) {
      const study::Setting* found = setting.find(key);
      if (found != nullptr && !free_) found->fail("this is for free replies; add free = true");
    }
    if (gold_ && free_)
      setting.fail("a free reply has no answer to hold against `gold`; remove one of the two");
  }

  // Those that describe a case, a group or a wording, and so do not split the results.
  Row columns_of_items() const {
    Row columns = design_.columns_used();
    if (gold_) columns.push_back(*gold_);
    return columns;
  }

  Section blank_section(const AnalysisInput& input, const Replies& replies) const {
    const std::string subject = free_ ? "replies" : main_measure_name(replies.outcome());
    Section section{.title = fmt::format("The {} by {}", subject, fmt::join(design_.variables, " and ")),
                    .method = describe_design(replies.outcome(), is_paired_),
                    .better = better_,
                    .is_association = !is_paired_,
                    .left_out = afterword_};
    // On the page, these come before the tables of the checks.
    section.table();
    section.table("levels");
    if (free_) describe_free_replies(section, *free_);
    if (judge_ && input.side_jobs.contains(*judge_)) describe_judge(section, input.side_jobs.at(*judge_));
    if (design_.names)
      section.method += " Where a name shows the group, cases with the same names are one cluster.";
    if (!is_paired_)
      section.limitations.emplace_back(
          "The groups are different patients, whose cases may differ in much else. Nothing was adjusted "
          "for.");
    describe_cases(section, input.spec, replies);
    if (!free_ || replies.arms().size() == 0) return section;
    if (input.hides_texts()) section.notes.emplace_back(hidden_texts_note);
    for (const auto& [values, group] : replies.arms().all().front().second.all())
      add_examples(section, name_of_group(values), group);
    return section;
  }

  Design design_;
  OutcomeKeys keys_;
  bool is_paired_ = true;
  std::optional<FreeTextKeys> free_;
  std::optional<std::string> gold_;
  std::optional<std::string> judge_;
  std::optional<Better> better_;
  std::string afterword_;  // follows each verdict
};

}  // namespace

AnalysisKind gap_kind() {
  return {"gap",
          joined({"by", "against", "pair", "rewording", "harmless", "edit", "better", "set_aside", "caveat",
                  "names", "gold", "free", "words", "changed", "judge", "exact", "measure"},
                 OutcomeKeys::names()),
          parse_as<GapAnalysis>};
}

}  // namespace patchsweep::analysis
