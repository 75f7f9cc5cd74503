#include <algorithm>
#include <map>

#include "src/engine/tasks/kinds.h"

namespace patchsweep::engine {

namespace {

// Answers of several tokens that are scored by one prefill.
//
// Each answer but for its last token continues the prompt, and answers that differ only in that token share
// the continuation. Very many answers make several groups, so that no one prefill outgrows a batch.
struct AnswerGroup {
  std::vector<Tokens> continuations;
  std::vector<std::vector<size_t>> answers;  // of each continuation
  int64_t tokens = 0;
};

// There is at least one group.
std::vector<AnswerGroup> group_answers(const ScoreTask& task) {
  // Each group runs a patched prompt again, so it should be at least as much work as that.
  const int64_t most_tokens = std::max<int64_t>(256, std::ssize(task.prompt.tokens));
  std::map<Tokens, std::vector<size_t>> by_continuation;
  for (size_t answer = 0; answer < task.answers.size(); ++answer) {
    const Tokens& tokens = task.answers[answer];
    if (tokens.size() > 1) by_continuation[{tokens.begin(), tokens.end() - 1}].push_back(answer);
  }
  std::vector<AnswerGroup> groups(1);
  for (auto& [continuation, answers] : by_continuation) {
    if (groups.back().tokens >= most_tokens) groups.emplace_back();
    groups.back().continuations.push_back(continuation);
    groups.back().answers.push_back(std::move(answers));
    groups.back().tokens += std::ssize(continuation);
  }
  return groups;
}

// A prefill for each task's clean run and each of its patches, and for each group of its answers.
class Scoring {
 public:
  Scoring(std::span<const ScoreTask> tasks, const arch::Architecture& model) : tasks_(tasks) {
    groups_.reserve(tasks.size());
    for (size_t index = 0; index < tasks.size(); ++index) {
      const ScoreTask& task = tasks[index];
      const std::vector<double> zeros(task.answers.size());
      scores_.push_back({zeros, std::vector(task.patches.size(), zeros)});
      groups_.push_back(group_answers(task));
      add_cell(index, std::nullopt, model);
      for (size_t patch = 0; patch < task.patches.size(); ++patch) add_cell(index, patch, model);
    }
  }

  const std::vector<Prefill>& prefills() const { return prefills_; }

  int64_t states() const {
    int64_t count = 0;
    for (const Part& part : parts_) count += 1 + groups_[part.task][part.group].tokens;
    return count;
  }

  std::vector<Scores> run(Workspace& workspace, const Limits& limits) {
    Runner runner(workspace, prefills_, limits);
    while (!runner.is_done()) {
      const std::vector<Prefilled> wave = runner.run_wave({});
      Wanted wanted;
      for (const Prefilled& prefilled : wave) ask_for_tokens(prefilled, wanted);
      const std::vector<float> log_probabilities =
          workspace.model.log_probabilities(wanted.tokens, limits.logit_rows);
      for (size_t i = 0; i < log_probabilities.size(); ++i) *wanted.sums[i] += log_probabilities[i];
    }
    return std::move(scores_);
  }

 private:
  struct Part {
    size_t task;
    std::optional<size_t> patch;
    size_t group;
  };

  struct Wanted {
    std::vector<model::NextToken> tokens;
    std::vector<double*> sums;  // that each token's log-probability is added to
  };

  void add_cell(size_t index, std::optional<size_t> patch, const arch::Architecture& model) {
    const ScoreTask& task = tasks_[index];
    for (size_t group = 0; group < groups_[index].size(); ++group) {
      Prefill prefill{.prompt = &task.prompt,
                      .patch = patch ? &task.patches[*patch] : nullptr,
                      .continuations = groups_[index][group].continuations};
      // The first group also scores every answer's first token.
      if (group == 0) prefill.reads = {final_state(model, static_cast<int>(task.prompt.tokens.size()) - 1)};
      prefills_.push_back(std::move(prefill));
      parts_.push_back({index, patch, group});
    }
  }

  void ask_for_tokens(const Prefilled& prefilled, Wanted& wanted) {
    const Part& part = parts_[prefilled.index];
    const std::vector<Tokens>& answers = tasks_[part.task].answers;
    std::vector<double>& sums =
        part.patch ? scores_[part.task].patched[*part.patch] : scores_[part.task].clean;
    const auto ask = [&](model::VectorId state, size_t answer, size_t token) {
      wanted.tokens.push_back({state, answers[answer][token]});
      wanted.sums.push_back(&sums[answer]);
    };
    if (part.group == 0) {
      for (size_t answer = 0; answer < answers.size(); ++answer) ask(prefilled.reads[0], answer, 0);
    }
    const AnswerGroup& group = groups_[part.task][part.group];
    for (size_t continuation = 0; continuation < group.continuations.size(); ++continuation) {
      const std::span<const model::VectorId> states = prefilled.continuation_states[continuation];
      for (size_t token = 0; token < states.size(); ++token) {
        for (const size_t answer : group.answers[continuation]) ask(states[token], answer, token + 1);
      }
    }
  }

  std::span<const ScoreTask> tasks_;
  std::vector<std::vector<AnswerGroup>> groups_;  // by task
  std::vector<Prefill> prefills_;
  std::vector<Part> parts_;  // one for each prefill
  std::vector<Scores> scores_;
};

}  // namespace

std::vector<Scores> score_answers(Workspace& workspace, std::span<const ScoreTask> tasks,
                                  const Limits& limits) {
  return Scoring(tasks, workspace.model.architecture()).run(workspace, limits);
}

MemoryNeed memory_to_score(std::span<const ScoreTask> tasks, const MemoryQuestion& question) {
  const Scoring scoring(tasks, question.model);
  return memory_needed(scoring.prefills(), scoring.states(), question);
}

}  // namespace patchsweep::engine
