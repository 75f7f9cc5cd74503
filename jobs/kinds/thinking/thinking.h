#pragma once

#include <variant>

#include "jobs/kinds/score.h"

// A score job with `thoughts`. The model writes each thought, and the answers are scored after it. A cell has
// a row for each thought and answer.

namespace patchsweep::jobs {

// Unset if the job has no thoughts.
std::optional<GenerateSpec> parse_thoughts(const study::Setting& job);

void add_columns_of_thoughts(const study::JobSpec& job, store::Schema& columns);

std::unique_ptr<JobKind> make_thinking_kind(const JobSetting& job);

struct ThinkingWork {
  // What is scored after each of one task's thoughts.
  struct Question {
    std::string opening;  // the mark with which the prompt has opened the thought, if it has
    Tokens prefill;
    std::vector<Tokens> answers;

    void serialize(auto& archive) { archive(opening, prefill, answers); }
  };

  std::vector<engine::GenerateTask> tasks;
  std::vector<Question> questions;  // one for each task
  Sampling sampling;
  int max_tokens = 1;
  Tokens end_tokens;

  void serialize(auto& archive) { archive(tasks, questions, sampling, max_tokens, end_tokens); }
};

using ScoringWork = std::variant<ScoreWork, ThinkingWork>;

// The worker's side.
store::Columns think_and_score(const ThinkingWork& work, WorkerTools& tools);

// Scores the answers after a thought, in the cell of the task that wrote it.
engine::ScoreTask task_after_thought(const engine::GenerateTask& task, const ThinkingWork::Question& question,
                                     const Tokens& thought);

}  // namespace patchsweep::jobs
