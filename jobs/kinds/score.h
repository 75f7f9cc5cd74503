#pragma once

#include "jobs/kinds/generate.h"
#include "src/measure/thoughts.h"

// What scoring on local weights, scoring through a chat API and screening have in common.

namespace patchsweep::jobs {

struct ScoreSpec : study::KindSpec {
  std::vector<study::TextTemplate> answers;
  bool first_token = false;
  std::optional<GenerateSpec> thoughts;  // how they are sampled; a `max_tokens` of 0 stands for the usual one

  void parse(const study::Setting& job);
  Digest identity() const;

  // Puts the item's answers into its plan. Returns how many tokens the model reads after the prompt.
  int add_answers(const JobSetting& job, ItemPlan& plan) const;

  bool thinks_first() const override { return thoughts.has_value(); }
  int longest_reply() const override {
    if (!thoughts) return 0;
    return thoughts->max_tokens > 0 ? thoughts->max_tokens : measure::usual_longest_thought;
  }

  std::vector<const study::TextTemplate*> templates() const override {
    std::vector<const study::TextTemplate*> all;
    all.reserve(answers.size());
    for (const study::TextTemplate& answer : answers) all.push_back(&answer);
    return all;
  }
};

// A kind whose rows are the answers of each cell.
class AnswersKind : public JobKind {
 public:
  explicit AnswersKind(const JobSetting& job) : spec(job.spec.own_as<ScoreSpec>()) {}

  std::string noun() const override { return "cell"; }
  int64_t rows_per_noun() const final { return std::ssize(spec.answers); }

  Fingerprint fingerprint() const override { return {{fingerprint_part::answers, spec.identity()}}; }

  void label_row(store::Columns& columns, const ItemPlan& plan, int64_t row_in_cell) const override {
    columns.push(field::answer, plan.answer_texts[row_in_cell % rows_per_noun()]);
  }

  void describe(store::JobRecord& record) const final {
    for (const study::TextTemplate& answer : spec.answers) record.answers.push_back(answer.source);
    if (!spec.thoughts) return;
    record.thoughts = static_cast<int>(spec.thoughts->samples);
    record.is_paired = spec.thoughts->sampling.is_paired;
  }

 protected:
  const ScoreSpec& spec;
};

// A task for each item of a unit.
struct ScoreWork {
  std::vector<engine::ScoreTask> tasks;
  std::vector<bool> wants_baseline;  // for each task, whether its baseline is among the unit's rows

  static ScoreWork of(std::span<const Slice> slices);
  void serialize(auto& archive) { archive(tasks, wants_baseline); }
};

KindDefinition::Way scoring_through_chat();

}  // namespace patchsweep::jobs
