// A score job on a chat API asks for one token and for the likeliest ones in its place. An answer is scored
// if it is the text of one of those, and is otherwise unknown.

#include "jobs/kinds/score.h"

#include <algorithm>
#include <cmath>

#include "jobs/kinds/chat/asking.h"
#include "src/base/strings.h"
#include "src/base/wire.h"

namespace patchsweep::jobs {
namespace {

struct ChatScoreWork {
  ChatRequest request;
  std::vector<Row> answers;  // for each question

  void serialize(auto& archive) { archive(request, answers); }
};

class ChatScoreKind final : public AnswersKind {
 public:
  explicit ChatScoreKind(const JobSetting& job) : AnswersKind(job), job_(job) {
    check_can_ask(job);
    if (spec.first_token) throw needs_weights(job.spec, job.runner, "first_token = true");
  }

  int most_reply_tokens() const override { return 1; }

  Prepared prepare(ItemPlan& plan) const override {
    for (const study::TextTemplate& answer : spec.answers)
      plan.answer_texts.push_back(job_.items.fill(answer, plan.item));
    plan.rows_per_cell = std::ssize(plan.answer_texts);
    return {identity_of(question_of(job_, plan.item), Hasher().add("chat score", plan.answer_texts).digest()),
            0};
  }

  std::vector<sharding::RowGroup> group_rows(const ItemPlan& plan) const override {
    return {
        {.steps = 1, .rows_per_step = plan.rows_per_cell, .per_step = {plan.cells[0].is_copy ? 0 : 1, 0}}};
  }

  sharding::Load capacity(const BatchBudget&) const override { return {job_.model.endpoint->concurrency, 0}; }
  engine::MemoryNeed memory_needed(std::span<const Slice>, const engine::MemoryQuestion&) const override {
    return {};
  }

  std::string work(std::span<const Slice> slices) const override {
    ChatScoreWork work{.request = {.settings = chat_settings_of(job_)}};
    work.request.settings.wants_top_tokens = true;
    for (const Slice& slice : slices) {
      work.request.questions.push_back(question_of(job_, slice.plan->item));
      work.request.questions.back().seed = seed_of(slice.cell(), 0);
      work.answers.push_back(slice.plan->answer_texts);
    }
    return to_wire(work);
  }

  std::optional<std::string> review(std::span<const Slice> slices, const store::Columns& outcomes) override {
    if (has_warned_ || slices.empty()) return std::nullopt;
    const std::vector<double>& scores = outcomes.get(field::logprob);
    const auto absent = std::ranges::find_if(scores, [](double score) { return std::isnan(score); });
    if (absent == scores.end()) return std::nullopt;
    has_warned_ = true;
    const int64_t row = absent - scores.begin();
    return fmt::format(
        "the answer {:?} is not among the likeliest first tokens of {}. Wherever that is so, it is unknown, "
        "not zero. An answer has to be one token, spelled as a reply starts, and so without a space before "
        "it",
        spec.answers[row % rows_per_noun()].source,
        job_.items.describe(slices[row / rows_per_noun()].plan->item));
  }

 private:
  JobSetting job_;
  bool has_warned_ = false;
};

store::Columns execute_chat_score(std::string bytes, WorkerTools& tools) {
  if (tools.group.rank() != 0) return {};
  const auto work = from_wire<ChatScoreWork>(std::move(bytes));
  const std::vector<remote::ChatAnswer> replies = tools.chat.ask(work.request, tools.group);
  store::Columns outcomes;
  for (size_t question = 0; question < replies.size(); ++question) {
    const remote::ChatAnswer& reply = replies[question];
    for (const std::string& answer : work.answers[question]) {
      const auto listed = reply.top_tokens.find(answer);
      const bool is_known = listed != reply.top_tokens.end();
      outcomes.push(field::logprob, is_known ? listed->second : NAN);
      outcomes.push(field::rewrite_score, is_known ? 0 : NAN);  // as of any cell without a patch
      push_server_columns(outcomes, reply);
    }
  }
  return outcomes;
}

}  // namespace

KindDefinition::Way scoring_through_chat() {
  using enum store::ColumnRole;
  return {.columns = with_server_columns(
              {{field::answer, row_label}, {field::logprob, outcome}, {field::rewrite_score, outcome}}),
          .make = make_kind<ChatScoreKind>,
          .execute = execute_chat_score};
}

}  // namespace patchsweep::jobs
