#pragma once

#include <span>

#include "analysis/observe/input.h"

namespace patchsweep::analysis {

// Gathers a scored cell's answers, since it has a row for each.
class AnswerScores {
 public:
  // Where a cell has thoughts, each is taken by itself, or an answer's probability is its mean over them.
  enum class Thoughts { apart, averaged };

  explicit AnswerScores(const store::JobRecord& job, Thoughts thoughts = Thoughts::apart);

  // True once the row is the last of its cell, or of its thought. What follows is then about that.
  bool add(const store::ResultRow& row);

  // Of a reply that starts with each answer.
  const std::vector<double>& log_probabilities() const { return log_probabilities_; }

  // The chance that the reply is each answer and no longer one. A reply that starts with "Admit urgently"
  // also starts with "Admit", so the longer answer's probability is taken off the shorter one's.
  //
  // A chat API lists only its likeliest tokens. An answer that is not among them counts as 0 if its bound is
  // small, and is otherwise undefined.
  const std::vector<double>& probabilities() const { return probabilities_; }

  // The same, rescaled to sum to 1. They are undefined unless the listed answers far outweigh the bounds.
  const std::vector<double>& shares() const { return shares_; }

  // The probability that goes to none of the known answers.
  double outside() const;

  // How far unlisted answers could move any share. If the shares are undefined, it is the most probability
  // that the answers could have, and 0 for a prompt that got no reply to score.
  double doubt() const { return doubt_; }

 private:
  bool average_thoughts(const store::ResultRow& row);
  double unlisted_at_most() const;

  Row answers_;
  int64_t averaged_thoughts_;
  std::vector<std::vector<double>> finished_thoughts_;  // the log-probabilities after each, in this cell
  bool is_from_api_;
  bool has_bounds_;
  std::vector<size_t> longest_first_;
  std::vector<std::vector<size_t>> continuations_;  // of each answer: the others that start with it
  std::vector<double> log_probabilities_;
  std::vector<double> log_bounds_;
  std::vector<double> probabilities_;
  std::vector<double> shares_;
  double doubt_ = 0;
};

// Says how many of a job's cells have an answer that the server did not list, if any has.
std::optional<std::string> describe_unknown_scores(const store::JobRows& job);

// Throws unless a score job's answers are the five triage levels.
void check_level_answers(const AnalysisSpec& spec, const std::string& job, const Row& answers);

// Over those five answers, rescaled to sum to 1.
double expected_level(std::span<const double> log_probabilities);

}  // namespace patchsweep::analysis
