#include <algorithm>
#include <cmath>
#include <utility>

#include "jobs/kinds/job_kind.h"
#include "src/engine/engine.h"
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

  // Patches that start at one position run as one batch.
  std::vector<RowGroup> group_rows(const ItemPlan& plan) const override {
    std::vector<RowGroup> groups;
    const Cell* previous = nullptr;
    for (const Cell& cell : plan.cells) {
      if (previous == nullptr || !previous->patch || previous->target.front() != cell.target.front()) {
        groups.push_back({.steps = 0, .rows_per_step = plan.rows_per_cell});
      }
      ++groups.back().steps;
      const int64_t tokens = plan.own_tokens(cell) + answer_tokens(plan);
      if (!cell.is_copy) groups.back().per_step = {tokens, tokens * job_.model.footprint.work_per_token};
      previous = &cell;
    }
    return groups;
  }

  Load capacity(const BatchBudget& budget) const override { return {budget.tokens, budget.bytes}; }

  Demand peak_demand(const ItemPlan& plan, const Load& capacity, const Footprint&) const override {
    Demand demand{.work_tokens = plan.length()};
    if (job_.spec.patches.empty()) {
      demand.work_tokens = std::max(
          demand.work_tokens, std::min(capacity.count, job_.items.size() * plan.own_tokens(plan.cells[0])));
      demand.logit_rows = std::min(scored_rows_at_once, job_.items.size() * (1 + answer_tokens(plan)));
    }
    for (const RowGroup& group : plan.groups) {
      demand.work_tokens =
          std::max(demand.work_tokens, std::min(capacity.count, group.steps * group.per_step.count));
      demand.logit_rows =
          std::max(demand.logit_rows, std::min(scored_rows_at_once, group.steps * (1 + answer_tokens(plan))));
    }
    return demand;
  }

  Demand cached_demand(const ItemPlan& plan) const override {
    const int64_t traced = plan.length() - plan.first_patched() + answer_tokens(plan);
    return {.key_tokens = std::max<int64_t>(traced, plan.own_tokens(plan.cells[0])), .trace_tokens = traced};
  }

  Request::Work request(std::span<const Slice> slices) const override {
    ScoreRequest request{.is_unpatched = job_.spec.patches.empty()};
    const ItemPlan* previous = nullptr;
    for (const Slice& slice : slices) {
      const ItemPlan& plan = *slice.plan;
      if (std::exchange(previous, &plan) != &plan) {
        request.items.push_back(
            {.task = {
                 .prompt = plan.prompt, .answers = plan.answers, .first_patched = plan.first_patched()}});
      }
      if (auto patch = plan.patch_of(slice.cell())) {
        request.items.back().task.patches.push_back(std::move(*patch));
      } else {
        request.items.back().wants_baseline = true;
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

Columns execute(const ScoreRequest& request, Engine& engine, const Tokenizer&) {
  std::vector<ScoreTask> unpatched(request.is_unpatched ? request.items.size() : 0);
  if (request.is_unpatched)
    std::ranges::transform(request.items, unpatched.begin(), &ScoreRequest::Item::task);
  const std::vector<Scores> together = engine.score_unpatched(unpatched);
  Columns outcomes;
  for (size_t item = 0; item < request.items.size(); ++item) {
    const auto& [task, wants_baseline] = request.items[item];
    const Scores scores = request.is_unpatched ? together[item] : engine.score(task);
    const auto add_rows = [&](const std::vector<double>& cell) {
      for (size_t answer = 0; answer < cell.size(); ++answer) {
        if (!std::isfinite(cell[answer])) throw not_a_number();
        outcomes.push("logprob", cell[answer]);
        outcomes.push("rewrite_score", rewrite_score(scores.clean[answer], cell[answer]));
      }
    };
    if (wants_baseline) add_rows(scores.clean);
    std::ranges::for_each(scores.patched, add_rows);
  }
  return outcomes;
}

}  // namespace patchsweep
