#include "jobs/kinds/thinking/thinking.h"

#include <algorithm>

#include "src/base/strings.h"
#include "src/base/wire.h"

namespace patchsweep::jobs {
namespace {

GenerateSpec with_limit(GenerateSpec thoughts, const arch::Architecture& model) {
  if (thoughts.max_tokens == 0) thoughts.max_tokens = measure::longest_thought_in(model.context);
  return thoughts;
}

class ThinkingKind final : public AnswersKind {
 public:
  explicit ThinkingKind(const JobSetting& job)
      : AnswersKind(job),
        job_(job),
        thoughts_(with_limit(spec.thoughts.value(), job.model.architecture)),
        end_tokens_(job.model.end_tokens(job.uses_chat())) {
    Hasher hasher;
    thoughts_.add_to(hasher.add("thoughts", job.seed));
    sampling_identity_ = hasher.digest();
  }

  std::string noun() const override { return "thought"; }
  int most_reply_tokens() const override { return thoughts_.max_tokens; }

  Fingerprint fingerprint() const override {
    Fingerprint parts = AnswersKind::fingerprint();
    parts[fingerprint_part::samples] = Hasher().add(thoughts_.samples).digest();
    parts[fingerprint_part::thoughts] = sampling_identity_;
    return parts;
  }

  Prepared prepare(ItemPlan& plan) const override {
    const int answer_tokens = spec.add_answers(job_, plan);
    plan.after_thought =
        job_.model.encoder->encode_after_thought(fill_pieces(job_.spec.prefill, job_.items, plan.item));
    plan.rows_per_cell = thoughts_.samples * rows_per_noun();
    return {Hasher().add(sampling_identity_, plan.after_thought, plan.answers).digest(),
            thoughts_.max_tokens + static_cast<int>(plan.after_thought.size()) + answer_tokens};
  }

  // Writing the thoughts is most of the work, so that is what a batch is cut by.
  std::vector<sharding::RowGroup> group_rows(const ItemPlan& plan) const override {
    return groups_of_samples(plan, thoughts_, job_.model.footprint);
  }

  sharding::Load capacity(const BatchBudget& budget) const override { return {budget.samples, budget.bytes}; }
  sharding::Load load_per_prompt_token() const override {
    return load_of_token_before_replies(job_.model.footprint);
  }

  engine::MemoryNeed memory_needed(std::span<const Slice> slices,
                                   const engine::MemoryQuestion& question) const override {
    const ThinkingWork work = work_of(slices);
    return engine::larger_of(engine::memory_to_generate(work.tasks, options(), question),
                             engine::memory_to_score(after_longest_thoughts(work), question));
  }

  void dry_run(std::span<const Slice> slices, engine::Engine& engine,
               const BatchBudget& budget) const override {
    const ThinkingWork work = work_of(slices);
    engine.generate(work.tasks, options(), budget);
    engine.score(after_longest_thoughts(work), budget);
  }

  std::string work(std::span<const Slice> slices) const override {
    return to_wire(ScoringWork(work_of(slices)));
  }

  void label_row(store::Columns& columns, const ItemPlan& plan, int64_t row_in_cell) const override {
    columns.push(field::sample, row_in_cell / rows_per_noun());
    AnswersKind::label_row(columns, plan, row_in_cell);
  }

  // Hours may go into thoughts, so a limit that cuts many of them off is told of at once.
  std::optional<std::string> review(std::span<const Slice>, const store::Columns& outcomes) override {
    const int64_t cut_off = std::ranges::count(outcomes.get(field::finish), "length");
    if (has_warned_ || 10 * cut_off <= outcomes.rows()) return std::nullopt;
    has_warned_ = true;
    return fmt::format(
        "{} of the last {} were cut off at {}, and no answer is scored after those. Raise `max_tokens`",
        format_count(cut_off / rows_per_noun()), format_count(outcomes.rows() / rows_per_noun(), "thought"),
        format_count(thoughts_.max_tokens, "token"));
  }

 private:
  engine::GenerateOptions options() const {
    return {.sampling = thoughts_.sampling, .max_tokens = thoughts_.max_tokens};
  }

  ThinkingWork work_of(std::span<const Slice> slices) const {
    ThinkingWork work{
        .sampling = thoughts_.sampling, .max_tokens = thoughts_.max_tokens, .end_tokens = end_tokens_};
    for (const Slice& slice : slices) {
      const ItemPlan& plan = *slice.plan;
      work.tasks.push_back(task_of_samples(slice, thoughts_.sampling, rows_per_noun()));
      work.questions.push_back({std::string(measure::opening_at_end_of(plan.text->encoded().text)),
                                plan.after_thought, plan.answers});
    }
    return work;
  }

  // The made-up thoughts differ from their first token on, so none shares its work with another.
  std::vector<engine::ScoreTask> after_longest_thoughts(const ThinkingWork& work) const {
    std::vector<engine::ScoreTask> scored;
    for (size_t task = 0; task < work.tasks.size(); ++task) {
      const int64_t distinct = thoughts_.sampling.temperature == 0 ? 1 : work.tasks[task].samples;
      for (int64_t thought = 0; thought < distinct; ++thought) {
        const Tokens tokens(thoughts_.max_tokens,
                            static_cast<TokenId>(thought % job_.model.architecture.vocabulary));
        scored.push_back(task_after_thought(work.tasks[task], work.questions[task], tokens));
      }
    }
    return scored;
  }

  JobSetting job_;
  GenerateSpec thoughts_;
  Tokens end_tokens_;
  Digest sampling_identity_;
  bool has_warned_ = false;
};

}  // namespace

std::optional<GenerateSpec> parse_thoughts(const study::Setting& job) {
  const study::Setting* count = job.find("thoughts");
  GenerateSpec thoughts;
  thoughts.samples = count == nullptr ? 0 : count->integer(0, 1'000'000);
  if (thoughts.samples == 0) {
    for (const char* key : {"temperature", "top_k", "top_p", "max_tokens", "paired"}) {
      if (const study::Setting* unused = job.find(key))
        unused->fail("a score job samples nothing but its `thoughts`; remove this, or give it some");
    }
    return std::nullopt;
  }
  thoughts.parse_sampling(job);
  if (const study::Setting* limit = job.find("max_tokens"))
    thoughts.max_tokens = static_cast<int>(limit->integer(1, 1 << 24));
  return thoughts;
}

// A patched cell has other thoughts than its baseline, so no single row has a rewrite score.
void add_columns_of_thoughts(const study::JobSpec& job, store::Schema& columns) {
  using enum store::ColumnRole;
  if (!job.own->thinks_first()) return;
  columns = {{field::sample, row_label},     {field::answer, row_label}, {field::logprob, outcome},
             {field::thought_text, outcome}, {field::n_tokens, outcome}, {field::finish, outcome}};
}

std::unique_ptr<JobKind> make_thinking_kind(const JobSetting& job) { return make_kind<ThinkingKind>(job); }

}  // namespace patchsweep::jobs
