#pragma once

#include <span>

#include "src/engine/tasks.h"

namespace patchsweep {

// The prompt, and after it each answer but for its last token, as branches. One pass then scores all answers.
struct AnswerTree {
  Tokens tokens;
  std::vector<int64_t> positions;
  int64_t first_read;  // the prompt's last token; it and all after it predict an answer's token

  // For each token of each answer, in order: its place in the flattened [tokens from first_read on,
  // vocabulary].
  std::vector<int64_t> targets;

  AnswerTree(const ScoreTask& task, int64_t vocabulary);

  int64_t size() const { return std::ssize(tokens); }
  bool is_one_line() const { return positions.back() + 1 == size(); }
};

// `log_probabilities` starts with one for each of the tree's targets.
std::vector<double> sum_by_answer(const ScoreTask& task, std::span<const double> log_probabilities);

}  // namespace patchsweep
