#pragma once

#include <optional>

#include "analysis/estimate/estimator.h"
#include "src/core/table.h"

namespace patchsweep::analysis {

// What is read from each reply: a choice among answers, a number, or both.
struct Outcome {
  // After a thought the answers are scored too, but they vary with the thought as a written answer would.
  enum class Source { scores, greedy_texts, sampled_texts, greedy_thoughts, sampled_thoughts };

  Source source = Source::scores;
  Row answers;                   // empty for an amount or a rank
  std::optional<size_t> target;  // the answer that an analysis is about; unset if that is the level

  // The level is the expected value of ordered answers, an amount, or a rank.
  std::string level_name;  // such as "triage level"; empty if there is no level
  std::string level_unit;
  double level_range = undefined;  // from the lowest to the highest; an amount has none

  std::optional<double> smallest;  // the study's own, for the target or the level

  // The outcomes of free replies and of right answers have names of their own.
  std::string name;      // for the column `outcome`
  std::string in_words;  // for a sentence, as in "share of right answers"
  int place = 0;         // in telling; the lowest comes first

  bool is_further = false;  // it stands beside a main outcome, whose tests cover the unusable replies
  bool is_judged = false;   // a model gave its labels
  bool is_count = false;    // its level is a number of mentions
  bool tests_target_alone = false;
  bool tests_movement = true;

  bool is_exact() const { return source == Source::scores; }  // the model wrote nothing
  bool follows_thoughts() const {
    return source == Source::greedy_thoughts || source == Source::sampled_thoughts;
  }
  bool is_scored() const { return is_exact() || follows_thoughts(); }
  bool is_sampled() const { return source == Source::sampled_texts || source == Source::sampled_thoughts; }

  bool has_level() const { return !level_name.empty(); }
  Scale scale() const { return target ? Scale::share : Scale::plain; }
};

// One reply, or one scored prompt. If nothing could be read from it, its shares and its level are undefined.
struct Observation {
  Origin origin;
  std::vector<double> shares;  // of each answer, among the usable ones
  double level = undefined;
  double unusable = 0;  // 0 or 1 for a reply; for scores, the probability outside the answers
  double doubt = 0;     // how far a share could be off, since a chat API lists only its likeliest tokens
};

// The observations of one group, in one arm and one wording.
//
// This is the one rule for unusable replies: they are in no share and no level, and are an outcome of their
// own.
class Observations {
 public:
  void add(const Observation& observation);

  // Calls `change` with each origin, and keeps the observations for which it returns true. They are then in
  // the order of their cases, which makes pairing faster.
  void revise(const std::function<bool(Origin&)>& change);

  int64_t size() const { return std::ssize(origins_); }
  const std::vector<Origin>& origins() const { return origins_; }
  int64_t unread() const;  // how many gave nothing at all

  Sample share(size_t answer) const { return column(fixed_columns + answer); }
  Sample level() const { return column(0); }
  Sample unusable() const { return column(1); }
  Sample doubt() const { return column(2); }
  Sample main(const Outcome& outcome) const { return outcome.target ? share(*outcome.target) : level(); }

  // 1 where there are no shares, and else 0.
  Sample without_shares() const;

  // 1 where the answer is the likeliest, and else 0.
  Sample decision(size_t answer) const;

 private:
  static constexpr size_t fixed_columns = 3;

  Sample column(size_t index) const;
  std::span<const double> row(size_t index) const {
    return std::span(values_).subspan(index * width_, width_);
  }

  std::vector<Origin> origins_;
  std::vector<double> values_;  // for each origin: the level, the unusable part, the doubt, and the shares
  size_t width_ = fixed_columns;
};

}  // namespace patchsweep::analysis
