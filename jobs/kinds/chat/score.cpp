// A score job on a chat API asks for one token and for the likeliest ones in its place. An answer is scored
// if it is the text of one of those, and otherwise gets an upper bound.

#include "jobs/kinds/score.h"

#include <algorithm>
#include <cmath>

#include "jobs/kinds/chat/asking.h"
#include "src/base/strings.h"
#include "src/base/wire.h"
#include "src/store/api_fields.h"

namespace patchsweep::jobs {
namespace {

struct ChatScoreWork {
  ChatRequest request;
  std::vector<Row> answers;  // for each question

  void serialize(auto& archive) { archive(request, answers); }
};

// A token that holds part of a character is listed as escaped bytes, as U+FFFD, or with no text.
bool may_begin(const std::string& token, const std::string& answer) {
  if (!token.empty() && answer.starts_with(token)) return true;
  const bool is_ascii = std::ranges::all_of(answer, [](unsigned char byte) { return byte < 128; });
  const bool is_partial =
      token.empty() || token.find("\\x") != std::string::npos || token.find("\uFFFD") != std::string::npos;
  return is_partial && !is_ascii;
}

// The highest log-probability that an unlisted answer can have, or NaN if nothing was listed. An unlisted
// token has at most the last listed probability, and at most what the listed ones leave. But an answer of
// several tokens may also begin with a listed one, as "Discharge" does with "Dis".
double bound_of_unlisted(const std::string& answer, const std::map<std::string, double>& listed) {
  constexpr double rounding = 1e-6;  // of the server's numbers
  if (listed.empty()) return NAN;
  double last = 1;
  double left = 1;
  double beginnings = 0;
  for (const auto& [token, logprob] : listed) {
    const double probability = std::exp(logprob);
    last = std::min(last, probability);
    left -= probability;
    if (may_begin(token, answer)) beginnings += probability;
  }
  return std::log(std::min(1.0, beginnings + std::min(last, std::max(left, rounding))));
}

class ChatScoreKind final : public AnswersKind {
 public:
  explicit ChatScoreKind(const JobSetting& job) : AnswersKind(job), job_(job) {
    check_can_ask(job);
    if (spec.first_token) throw needs_weights(job.spec, job.runner, "first_token = true");
    if (spec.thoughts) throw needs_weights(job.spec, job.runner, "`thoughts`");
  }

  int most_reply_tokens() const override { return 1; }

  void take_from(const store::Results& results) override {
    was_answered_ = results.saved_rows(job_.spec.name) > 0;
  }

  Prepared prepare(ItemPlan& plan) const override {
    for (const study::TextTemplate& answer : spec.answers)
      plan.answer_texts.push_back(job_.items.fill(answer, plan.item));
    plan.rows_per_cell = std::ssize(plan.answer_texts);
    return {
        identity_of(asked_messages(job_, plan.item), Hasher().add("chat score", plan.answer_texts).digest()),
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
    ChatScoreWork work{.request = {.settings = chat_settings_of(job_), .was_answered_before = was_answered_}};
    work.request.settings.wants_top_tokens = true;
    for (const Slice& slice : slices) {
      work.request.questions.push_back(question_of(job_, slice.plan->item));
      work.request.questions.back().seed = seed_of(slice.cell(), 0);
      work.answers.push_back(slice.plan->answer_texts);
    }
    return to_wire(work);
  }

  std::optional<std::string> review(std::span<const Slice> slices, const store::Columns& outcomes) override {
    constexpr double wide_bound = 0.1;
    if (slices.empty()) return std::nullopt;
    was_answered_ = true;
    const std::vector<double>& bounds = outcomes.get(field::logprob_bound);
    const auto wide = std::ranges::find_if(bounds, [](double bound) { return std::exp(bound) > wide_bound; });
    if (has_warned_ || wide == bounds.end()) return std::nullopt;
    has_warned_ = true;
    const int64_t row = wide - bounds.begin();
    return fmt::format(
        "the answer {:?} is not among the likeliest first tokens of {}, and yet it may be likely. An answer "
        "has "
        "to be one token, spelled as a reply starts. Choose shorter answers, or use a generate job",
        spec.answers[row % rows_per_noun()].source,
        job_.items.describe(slices[row / rows_per_noun()].plan->item));
  }

 private:
  JobSetting job_;
  bool was_answered_ = false;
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
      outcomes.push(field::logprob_bound, is_known ? NAN : bound_of_unlisted(answer, reply.top_tokens));
    }
  }
  return outcomes;
}

}  // namespace

KindDefinition::Way scoring_through_chat() {
  using enum store::ColumnRole;
  store::Schema columns = with_server_columns(
      {{field::answer, row_label}, {field::logprob, outcome}, {field::rewrite_score, outcome}});
  columns.emplace_back(field::logprob_bound, outcome);
  return {.columns = std::move(columns), .make = make_kind<ChatScoreKind>, .execute = execute_chat_score};
}

}  // namespace patchsweep::jobs
