#pragma once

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
};

// The [analysis] sections of a study.
std::vector<AnalysisSpec> parse_analyses(const Setting& study);

}  // namespace patchsweep
