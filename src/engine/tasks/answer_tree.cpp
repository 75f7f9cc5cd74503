#include "src/engine/tasks/answer_tree.h"

#include <map>
#include <numeric>

namespace patchsweep {

AnswerTree::AnswerTree(const ScoreTask& task, int64_t vocabulary)
    : tokens(task.prompt.tokens), positions(tokens.size()), first_read(std::ssize(tokens) - 1) {
  std::iota(positions.begin(), positions.end(), 0);
  std::map<Tokens, int64_t> branch_starts;
  for (const Tokens& answer : task.answers) {
    const auto [branch, is_new] =
        branch_starts.try_emplace(Tokens(answer.begin(), answer.end() - 1), std::ssize(tokens));
    targets.push_back(answer[0]);
    for (int64_t i = 0; i + 1 < std::ssize(answer); ++i) {
      if (is_new) {
        tokens.push_back(answer[i]);
        positions.push_back(first_read + 1 + i);
      }
      targets.push_back((branch->second + i - first_read) * vocabulary + answer[i + 1]);
    }
  }
}

std::vector<double> sum_by_answer(const ScoreTask& task, std::span<const double> log_probabilities) {
  std::vector<double> sums;
  sums.reserve(task.answers.size());
  auto next = log_probabilities.begin();
  for (const Tokens& answer : task.answers) {
    sums.push_back(std::accumulate(next, next + std::ssize(answer), 0.0));
    next += std::ssize(answer);
  }
  return sums;
}

}  // namespace patchsweep
