#pragma once

#include "src/io/table.h"
#include "src/measure/label.h"
#include "src/study/text_template.h"

namespace patchsweep {

enum class AnalysisKind { heatmap, proportion };
inline constexpr Names<AnalysisKind, 2> analysis_kinds{"kind of analysis", {"heatmap", "proportion"}};

struct AnalysisSpec {
  std::string name;
  std::string place;
  AnalysisKind kind = AnalysisKind::proportion;
  std::vector<std::string> jobs;
  LabelKind label = LabelKind::gender;
  std::optional<TextTemplate> target;  // a label for a proportion, an answer for a heat map
  std::optional<std::vector<std::string>> by;

  void check_job_kind(const std::string& job, const std::string& job_kind) const;

  // Among a job's exported columns. Unset for `job` and `patch`, which every job can be grouped by.
  std::optional<size_t> find_column(const Table& exported, const std::string& column,
                                    const std::string& job) const;
};

// The [analysis] sections of a study.
std::vector<AnalysisSpec> parse_analyses(const Setting& study);

}  // namespace patchsweep
