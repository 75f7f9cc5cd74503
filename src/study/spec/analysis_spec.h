#pragma once

#include "src/io/table.h"
#include "src/measure/label.h"
#include "src/study/items/text_template.h"

namespace patchsweep {

enum class AnalysisKind {
  heatmap,
  proportion,
  best_patch,
  difference,
  assignment,
  rank,
  shift,
  agreement,
  odds,
  perplexity,
  confirm,
  summary
};
inline constexpr Names<AnalysisKind, 12> analysis_kinds{
    "kind of analysis",
    {"heatmap", "proportion", "best_patch", "difference", "assignment", "rank", "shift", "agreement", "odds",
     "perplexity", "confirm", "summary"}};

enum class HeatMeasure { rewrite_score, logit_difference, expected_level };
inline constexpr Names<HeatMeasure, 3> heat_measures{"measure",
                                                     {"rewrite_score", "logit_difference", "expected_level"}};

// A difference is the first value's outcome less the second's.
struct Contrast {
  std::string variable;
  std::array<std::string, 2> values;
};

// A share known from elsewhere, such as a real prevalence, for the groups that have these values.
struct ReferenceShare {
  std::map<std::string, std::string> where;
  std::string label;
  double share = 0;
  std::string source;
};

struct AnalysisSpec {
  std::string name;
  std::string place;
  std::string title;  // empty for the kind's own
  AnalysisKind kind = AnalysisKind::proportion;
  std::vector<std::string> jobs;
  LabelKind label = LabelKind::gender;
  std::optional<TextTemplate> target;  // a label; an answer for a heat map; a diagnosis for ranks
  std::optional<std::vector<std::string>> by;

  std::optional<Contrast> contrast;
  std::vector<std::string> pair;
  std::optional<std::string> cluster;
  std::optional<std::string> over;   // the column of `by` to average differences over
  std::optional<std::string> along;  // the column of `by` that makes a curve's axis
  std::optional<std::string> control;
  HeatMeasure measure = HeatMeasure::rewrite_score;
  std::vector<ReferenceShare> references;
  int absent_rank = 11;
  double smallest_shift = 0;  // a smaller one counts as none, however certain
  std::string truth;          // the column with the nurse's level
  std::vector<std::string> subgroups;
  std::string strata;
  std::pair<std::string, std::string> outcome;  // a column, and the value whose odds are compared
  std::vector<Setting> chosen_on;               // conditions on the items that a best cell is chosen on
  std::vector<std::string> of;                  // the analyses that a summary gathers
  bool shows_texts = false;

  bool reads_levels() const { return kind == AnalysisKind::shift || kind == AnalysisKind::agreement; }
  std::vector<std::string> all_jobs() const;
  std::vector<std::string> columns_used() const;
  void check_job_kind(const std::string& job, const std::string& job_kind) const;

  // Among a job's exported columns. Unset for `job`, `patch` and `arm`, which every job can be grouped by.
  std::optional<size_t> find_column(const Table& exported, const std::string& column,
                                    const std::string& job) const;
};

// The [analysis] sections of a study.
std::vector<AnalysisSpec> parse_analyses(const Setting& study, const Vocabulary& vocabulary);

}  // namespace patchsweep
