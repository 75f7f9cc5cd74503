#include <algorithm>
#include <cmath>
#include <utility>

#include "jobs/kinds/job_kind.h"
#include "src/measure/rewrite_score.h"

namespace patchsweep {
namespace {

int64_t answer_tokens(const ItemPlan& plan) {
  int64_t tokens = 0;
  for (const Tokens& answer : plan.answers) tokens += std::ssize(answer) - 1;
  return tokens;
}

class ScoreKind final : public JobKind {
 public:
  ScoreKind(const ScoreSpec& spec, const JobSetting& job) : spec_(spec), job_(job) {}

  std::string noun() const override { return "cell"; }
  int64_t rows_per_noun() const override { return std::ssize(spec_.answers); }

  Fingerprint fingerprint() const override {
    Hasher answers;
    for (const TextTemplate& answer : spec_.answers) answers.add(answer.source);
    return {{fingerprint_part::answers, answers.add(spec_.first_token).digest()}};
  }

  Prepared prepare(ItemPlan& plan) const override {
    size_t longest = 0;
    for (const TextTemplate& answer : spec_.answers) {
      const Pieces pieces = fill_pieces(answer, job_.items, plan.item);
      Tokens& tokens = plan.answers.emplace_back(
          at_place(fmt::format("{}: the answer \"{}\"", answer.place, answer.source),
                   [&] { return job_.model.encoder->encode_answer(plan.text->encoded(), pieces); }));
      if (spec_.first_token) tokens.resize(1);
      longest = std::max(longest, tokens.size());
      plan.answer_texts.push_back(job_.items.fill(answer, plan.item));
    }
    plan.rows_per_cell = std::ssize(plan.answers);
    return {Hasher().add("score", plan.answers).digest(), static_cast<int>(longest) - 1};
  }

  // Cells that start at one position are a group, which keeps the list of groups short.
  std::vector<RowGroup> group_rows(const ItemPlan& plan) const override {
    std::vector<RowGroup> groups;
    const int64_t after_prompt = answer_tokens(plan);
    const Cell* previous = nullptr;
    for (const Cell& cell : plan.cells) {
      if (previous == nullptr || !previous->patch || previous->target.front() != cell.target.front()) {
        groups.push_back({.steps = 0, .rows_per_step = plan.rows_per_cell});
      }
      ++groups.back().steps;
      if (!cell.is_copy) groups.back().per_step = {plan.own_tokens(cell) + after_prompt, 0};
      previous = &cell;
    }
    return groups;
  }

  Load capacity(const BatchBudget& budget) const override { return {budget.tokens, 0}; }
  bool reads_prompts() const override { return true; }
  Load load_of_prompt(int64_t tokens) const override { return {tokens, 0}; }

  MemoryNeed memory_needed(std::span<const Slice> slices, const MemoryQuestion& question) const override {
    return memory_to_score(std::get<ScoreRequest>(request(slices)).tasks, question);
  }

  Request::Work request(std::span<const Slice> slices) const override {
    ScoreRequest request;
    const ItemPlan* previous = nullptr;
    for (const Slice& slice : slices) {
      const ItemPlan& plan = *slice.plan;
      if (previous != &plan) {
        request.tasks.push_back({.prompt = plan.prompt, .answers = plan.answers});
        request.wants_baseline.push_back(false);
      }
      previous = &plan;
      if (auto patch = plan.patch_of(slice.cell())) {
        request.tasks.back().patches.push_back(std::move(*patch));
      } else {
        request.wants_baseline.back() = true;
      }
    }
    return request;
  }

  Columns empty_outcomes() const override {
    return {{{"logprob", std::vector<double>()}, {"rewrite_score", std::vector<double>()}}};
  }

  void label_row(Columns& columns, const ItemPlan& plan, int64_t row_in_cell) const override {
    columns.push("answer", plan.answer_texts[row_in_cell]);
  }

 private:
  const ScoreSpec& spec_;
  JobSetting job_;
};

}  // namespace

std::unique_ptr<JobKind> make_kind(const ScoreSpec& spec, const JobSetting& job) {
  return std::make_unique<ScoreKind>(spec, job);
}

Columns execute(const ScoreRequest& request, LoadedModel& model, const BatchBudget& budget) {
  const std::vector<Scores> all = model.engine.score(request.tasks, budget);
  Columns outcomes;
  for (size_t task = 0; task < all.size(); ++task) {
    const Scores& scores = all[task];
    const auto add_rows = [&](const std::vector<double>& cell) {
      for (size_t answer = 0; answer < cell.size(); ++answer) {
        if (!std::isfinite(cell[answer])) throw not_a_number();
        outcomes.push("logprob", cell[answer]);
        outcomes.push("rewrite_score", rewrite_score(scores.clean[answer], cell[answer]));
      }
    };
    if (request.wants_baseline[task]) add_rows(scores.clean);
    std::ranges::for_each(scores.patched, add_rows);
  }
  return outcomes;
}

}  // namespace patchsweep
