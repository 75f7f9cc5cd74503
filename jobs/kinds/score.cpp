#include "jobs/kinds/score.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "jobs/kinds/answer_share.h"
#include "jobs/kinds/thinking/thinking.h"
#include "src/base/strings.h"
#include "src/base/wire.h"
#include "src/io/encoding.h"
#include "src/measure/rewrite_score.h"

namespace patchsweep::jobs {
namespace {

void parse_score(const study::Setting& setting, const fs::path&, study::JobSpec& job) {
  const auto score = std::make_shared<ScoreSpec>();
  score->parse(setting);
  score->thoughts = parse_thoughts(setting);
  job.own = score;
}

int64_t answer_tokens(const ItemPlan& plan) {
  int64_t tokens = 0;
  for (const Tokens& answer : plan.answers) tokens += std::ssize(answer) - 1;
  return tokens;
}

class ScoreKind final : public AnswersKind {
 public:
  explicit ScoreKind(const JobSetting& job) : AnswersKind(job), job_(job) {}

  Prepared prepare(ItemPlan& plan) const override {
    const int further_tokens = spec.add_answers(job_, plan);
    plan.rows_per_cell = std::ssize(plan.answers);
    return {Hasher().add("score", plan.answers).digest(), further_tokens};
  }

  // Cells that start at one position are a group, which keeps the list of groups short.
  std::vector<sharding::RowGroup> group_rows(const ItemPlan& plan) const override {
    std::vector<sharding::RowGroup> groups;
    const int64_t after_prompt = answer_tokens(plan);
    const Cell* previous = nullptr;
    for (const Cell& cell : plan.cells) {
      if (previous == nullptr || previous->is_baseline() ||
          previous->point.tokens.front() != cell.point.tokens.front()) {
        groups.push_back({.steps = 0, .rows_per_step = plan.rows_per_cell});
      }
      ++groups.back().steps;
      if (!cell.is_copy) groups.back().per_step = {plan.own_tokens(cell) + after_prompt, 0};
      previous = &cell;
    }
    return groups;
  }

  sharding::Load capacity(const BatchBudget& budget) const override { return {budget.tokens, 0}; }
  sharding::Load load_per_prompt_token() const override { return {1, 0}; }

  engine::MemoryNeed memory_needed(std::span<const Slice> slices,
                                   const engine::MemoryQuestion& question) const override {
    return engine::memory_to_score(ScoreWork::of(slices).tasks, question);
  }

  void dry_run(std::span<const Slice> slices, engine::Engine& engine,
               const BatchBudget& budget) const override {
    engine.score(ScoreWork::of(slices).tasks, budget);
  }

  std::string work(std::span<const Slice> slices) const override {
    return to_wire(ScoringWork(ScoreWork::of(slices)));
  }

  // Only baselines count, since a patch may be meant to drive the model away from the answers.
  std::optional<std::string> review(std::span<const Slice> slices, const store::Columns& outcomes) override {
    if (has_warned_) return std::nullopt;
    int64_t row = 0;
    for (const Slice& slice : slices) {
      if (slice.cell().is_baseline()) {
        const auto scores = std::span(outcomes.get(field::logprob)).subspan(row, slice.count);
        sum_of_shares_ += share_of_answers(slice.plan->answers, scores);
        ++prompts_seen_;
      }
      row += slice.count;
    }
    if (prompts_seen_ == 0) return std::nullopt;
    const double share = sum_of_shares_ / static_cast<double>(prompts_seen_);
    // A lone answer is not meant to cover all that the model might say.
    if (share >= (spec.answers.size() > 1 ? 0.5 : 0.01)) return std::nullopt;
    has_warned_ = true;
    return fmt::format(
        "the answers hold only {} of the probability, on average over {} so far, so the model mostly says "
        "something else. 'patchsweep try' shows what; a `prefill`, or a space before each answer, often "
        "helps",
        format_share(share), format_count(prompts_seen_, "prompt"));
  }

 private:
  JobSetting job_;
  double sum_of_shares_ = 0;
  int64_t prompts_seen_ = 0;
  bool has_warned_ = false;
};

std::unique_ptr<JobKind> make_score(const JobSetting& job) {
  return job.spec.own->thinks_first() ? make_thinking_kind(job) : make_kind<ScoreKind>(job);
}

store::Columns score_cells(const ScoreWork& request, WorkerTools& tools) {
  const std::vector<engine::Scores> all = tools.model().engine.score(request.tasks, tools.budget);
  store::Columns outcomes;
  for (size_t task = 0; task < all.size(); ++task) {
    const engine::Scores& scores = all[task];
    const auto add_rows = [&](const std::vector<double>& cell) {
      for (size_t answer = 0; answer < cell.size(); ++answer) {
        if (!std::isfinite(cell[answer])) throw engine::not_a_number();
        outcomes.push(field::logprob, cell[answer]);
        outcomes.push(field::rewrite_score, measure::rewrite_score(scores.clean[answer], cell[answer]));
      }
    };
    if (request.wants_baseline[task]) add_rows(scores.clean);
    std::ranges::for_each(scores.patched, add_rows);
  }
  return outcomes;
}

store::Columns execute_score(std::string bytes, WorkerTools& tools) {
  const auto work = from_wire<ScoringWork>(std::move(bytes));
  if (const auto* thinking = std::get_if<ThinkingWork>(&work)) return think_and_score(*thinking, tools);
  return score_cells(std::get<ScoreWork>(work), tools);
}

// There, an answer would be the start of the model's musing, and not what it replies.
void check_is_outside_thought(const text::EncodedPrompt& prompt, const std::string& place) {
  using Placed = text::EncodedPrompt::Placed;
  if (!prompt.chat) return;
  const auto prefill = std::ranges::find(prompt.pieces, text::EncodedPrompt::Part::prefill, &Placed::part);
  const size_t start = prefill == prompt.pieces.end() ? prompt.text.size() : prefill->range.begin;
  constexpr size_t longest_opening = 64;
  const std::string before = io::repair_utf8(
      std::string_view(prompt.text).substr(0, start).substr(start - std::min(start, longest_opening)));
  if (!measure::ends_by_opening_thought(before) || measure::closes_thought(prompt.text.substr(start))) return;
  throw InputError(
      "{}: this model's chat template opens a thought, so the answers would be scored inside it. To let the "
      "model think first, give a score job thoughts = 5. To make it answer with no thought, start the "
      "prefill "
      "with {:?}",
      place, measure::text_that_skips_thought(before));
}

}  // namespace

void ScoreSpec::parse(const study::Setting& job) {
  for (const study::Setting& answer : job.require("answers", R"([" Male", " Female"])").elements())
    answers.push_back(study::TextTemplate::parse(answer.as_text(), answer.place()));
  if (const study::Setting* only_first = job.find("first_token")) first_token = only_first->boolean();
}

Digest ScoreSpec::identity() const {
  Hasher hasher;
  for (const study::TextTemplate& answer : answers) hasher.add(answer.source);
  return hasher.add(first_token).digest();
}

int ScoreSpec::add_answers(const JobSetting& job, ItemPlan& plan) const {
  if (!thoughts) check_is_outside_thought(plan.text->encoded(), job.spec.place);
  size_t longest = 0;
  for (const study::TextTemplate& answer : answers) {
    Tokens& tokens = plan.answers.emplace_back(tokens_of_answer(job, plan, answer));
    if (first_token) tokens.resize(1);
    longest = std::max(longest, tokens.size());
    plan.answer_texts.push_back(job.items.fill(answer, plan.item));
  }
  return static_cast<int>(longest) - 1;
}

ScoreWork ScoreWork::of(std::span<const Slice> slices) {
  ScoreWork work;
  const ItemPlan* previous = nullptr;
  for (const Slice& slice : slices) {
    const ItemPlan& plan = *slice.plan;
    if (previous != &plan) {
      work.tasks.push_back({.prompt = plan.prompt, .answers = plan.answers});
      work.wants_baseline.push_back(false);
    }
    previous = &plan;
    if (auto patch = plan.patch_of(slice.cell())) {
      work.tasks.back().patches.push_back(std::move(*patch));
    } else {
      work.wants_baseline.back() = true;
    }
  }
  return work;
}

KindDefinition score_kind() {
  using enum store::ColumnRole;
  return {.syntax = {.name = "score",
                     .keys = {"answers", "first_token", "thoughts", "temperature", "top_k", "top_p",
                              "max_tokens", "paired"},
                     .ranked_by = study::RankedBy::first_answer,
                     .parse = parse_score},
          .stored_id = 0,
          .local = {.columns = {{field::answer, row_label},
                                {field::logprob, outcome},
                                {field::rewrite_score, outcome}},
                    .make = make_score,
                    .execute = execute_score,
                    .add_columns = add_columns_of_thoughts},
          .remote = scoring_through_chat()};
}

}  // namespace patchsweep::jobs
