#include "analysis/observe/answer_scores.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "analysis/estimate/sample.h"
#include "analysis/estimate/statistics.h"
#include "src/base/strings.h"
#include "src/store/api_fields.h"

namespace patchsweep::analysis {
namespace {

// Shares that are less certain than this would mislead in a table.
constexpr double most_doubt_of_a_share = 0.1;
constexpr double negligible_probability = 0.01;

// Where a job has not recorded its answers' tokens, their words stand in for them.
std::vector<Row> pieces_of_answers(const store::JobRecord& job) {
  std::vector<Row> pieces(job.answers.size());
  for (size_t answer = 0; answer < pieces.size(); ++answer) {
    if (job.answer_tokens.empty()) {
      for (const std::string_view word : split(job.answers[answer], ' ')) pieces[answer].emplace_back(word);
    } else {
      for (const auto token : job.answer_tokens[answer]) pieces[answer].push_back(std::to_string(token));
    }
  }
  return pieces;
}

}  // namespace

AnswerScores::AnswerScores(const store::JobRecord& job, Thoughts thoughts)
    : answers_(job.answers),
      averaged_thoughts_(thoughts == Thoughts::averaged ? job.thoughts : 0),
      is_from_api_(!job.model.endpoint.empty()),
      has_bounds_(std::ranges::count(job.columns, field::logprob_bound.name, &store::ColumnSpec::name) > 0),
      longest_first_(job.answers.size()),
      continuations_(job.answers.size()),
      log_probabilities_(job.answers.size()),
      log_bounds_(job.answers.size()),
      probabilities_(job.answers.size()),
      shares_(job.answers.size()) {
  const std::vector<Row> pieces = pieces_of_answers(job);
  std::iota(longest_first_.begin(), longest_first_.end(), 0);
  std::ranges::stable_sort(longest_first_, std::greater(),
                           [&](size_t answer) { return pieces[answer].size(); });
  // An answer with the very same tokens as an earlier one is continued by that, and so keeps nothing.
  for (size_t place = 0; place < longest_first_.size(); ++place) {
    const Row& own = pieces[longest_first_[place]];
    for (const size_t other : std::span(longest_first_).first(place)) {
      if (std::ranges::mismatch(own, pieces[other]).in1 == own.end())
        continuations_[longest_first_[place]].push_back(other);
    }
  }
}

bool AnswerScores::add(const store::ResultRow& row) {
  const size_t place = row.address().row % log_probabilities_.size();
  log_probabilities_[place] = row.get(field::logprob);
  if (has_bounds_) log_bounds_[place] = row.get(field::logprob_bound);
  if (place + 1 < log_probabilities_.size()) return false;
  if (averaged_thoughts_ > 0 && !average_thoughts(row)) return false;

  bool has_shares = true;
  bool unlisted_count_as_zero = false;
  if (is_from_api_) {
    double listed = 0;
    for (const double logprob : log_probabilities_) listed += std::fmax(std::exp(logprob), 0);
    const double unlisted = unlisted_at_most();
    has_shares = unlisted < most_doubt_of_a_share * listed;
    unlisted_count_as_zero = has_shares || (unlisted > 0 && unlisted < negligible_probability);
    doubt_ = has_shares ? unlisted / listed : std::min(1.0, listed + unlisted);
  }

  double mass = 0;
  for (const size_t answer : longest_first_) {
    double own = std::exp(log_probabilities_[answer]);
    if (unlisted_count_as_zero && std::isnan(own)) own = 0;
    for (const size_t longer : continuations_[answer]) own -= probabilities_[longer];
    probabilities_[answer] = std::max(own, 0.0);
    mass += probabilities_[answer];
  }
  for (size_t answer = 0; answer < shares_.size(); ++answer)
    shares_[answer] = has_shares ? probabilities_[answer] / mass : undefined;
  return true;
}

// True once the thought is its cell's last.
bool AnswerScores::average_thoughts(const store::ResultRow& row) {
  const int32_t thought = row.get(field::sample);
  if (thought == 0) finished_thoughts_.clear();
  if (!std::isnan(log_probabilities_[0])) finished_thoughts_.push_back(log_probabilities_);
  if (thought + 1 < averaged_thoughts_) return false;
  for (size_t answer = 0; answer < log_probabilities_.size(); ++answer) {
    Sample chances;
    for (const std::vector<double>& after : finished_thoughts_) chances.add({}, std::exp(after[answer]));
    log_probabilities_[answer] = std::log(chances.mean());
  }
  return true;
}

// The most probability that the unlisted answers can have together.
double AnswerScores::unlisted_at_most() const {
  double sum = 0;
  for (size_t answer = 0; answer < answers_.size(); ++answer) {
    if (!std::isnan(log_probabilities_[answer])) continue;
    if (has_bounds_) {
      sum += std::fmax(std::exp(log_bounds_[answer]), 0);
      continue;
    }
    // Without a stored bound, an answer has at most what the listed answers that do not begin it leave.
    double left = 1;
    for (size_t other = 0; other < answers_.size(); ++other) {
      if (!answers_[answer].starts_with(answers_[other]))
        left -= std::fmax(std::exp(log_probabilities_[other]), 0);
    }
    sum += std::max(left, 0.0);
  }
  return sum;
}

double AnswerScores::outside() const {
  double mass = 0;
  for (const double probability : probabilities_) mass += std::fmax(probability, 0);
  return std::max(0.0, 1 - mass);
}

std::optional<std::string> describe_unknown_scores(const store::JobRows& job) {
  if (job.record().model.endpoint.empty() || job.record().answers.empty()) return std::nullopt;
  AnswerScores scores(job.record());
  int64_t prompts = 0;
  int64_t bounded = 0;
  int64_t unknown = 0;
  double largest_doubt = 0;
  job.scan([&](const store::ResultRow& row) {
    if (!scores.add(row)) return;
    ++prompts;
    if (std::isnan(scores.shares()[0])) {
      ++unknown;
    } else if (scores.doubt() > 0) {
      ++bounded;
      largest_doubt = std::max(largest_doubt, scores.doubt());
    }
  });
  const auto in_prompts = [&](int64_t count) {
    return fmt::format("In {} of the {} of '{}'", format_count(count), format_count(prompts, "prompt"),
                       job.record().name);
  };
  std::string text;
  if (bounded > 0)
    text = fmt::format(
        "{}, an answer was too unlikely for the server to list. It counts as 0 there, which moves no share "
        "by "
        "more than {:.2f} points, and the gaps' intervals allow for that. ",
        in_prompts(bounded), 100 * largest_doubt);
  if (unknown > 0)
    text += fmt::format(
        "{}, the server gave no scores, or too few to tell the answers' shares. Those prompts are in no "
        "share.",
        in_prompts(unknown));
  return text.empty() ? std::nullopt : std::optional<std::string>(trim(text));
}

void check_level_answers(const AnalysisSpec& spec, const std::string& job, const Row& answers) {
  if (!std::ranges::equal(answers, Row{"1", "2", "3", "4", "5"}, {}, trim))
    throw InputError(R"({}: '{}' must score the answers [" 1", " 2", " 3", " 4", " 5"], in this order)",
                     spec.place, job);
}

double expected_level(std::span<const double> log_probabilities) {
  const double likeliest = std::ranges::max(log_probabilities);
  double mass = 0;
  double weighted = 0;
  for (size_t answer = 0; answer < log_probabilities.size(); ++answer) {
    const double weight = std::exp(log_probabilities[answer] - likeliest);
    mass += weight;
    weighted += weight * static_cast<double>(answer + 1);
  }
  return weighted / mass;
}

}  // namespace patchsweep::analysis
