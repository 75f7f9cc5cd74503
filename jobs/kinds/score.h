#pragma once

#include "jobs/kinds/kinds.h"

// What scoring on local weights and through a chat API have in common.

namespace patchsweep::jobs {

struct ScoreSpec final : study::KindSpec {
  std::vector<study::TextTemplate> answers;
  bool first_token = false;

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

  std::string noun() const final { return "cell"; }
  int64_t rows_per_noun() const final { return std::ssize(spec.answers); }

  Fingerprint fingerprint() const final {
    Hasher answers;
    for (const study::TextTemplate& answer : spec.answers) answers.add(answer.source);
    return {{fingerprint_part::answers, answers.add(spec.first_token).digest()}};
  }

  void label_row(store::Columns& columns, const ItemPlan& plan, int64_t row_in_cell) const final {
    columns.push(field::answer, plan.answer_texts[row_in_cell]);
  }

  void describe(store::JobRecord& record) const final {
    for (const study::TextTemplate& answer : spec.answers) record.answers.push_back(answer.source);
  }

 protected:
  const ScoreSpec& spec;
};

KindDefinition::Way scoring_through_chat();

}  // namespace patchsweep::jobs
