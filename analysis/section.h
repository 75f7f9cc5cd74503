#pragma once

#include <string>
#include <vector>

#include "src/store/job_rows.h"
#include "src/study/analysis_spec.h"

namespace patchsweep {

// What one analysis has to show.
struct Section {
  struct Example {
    std::string arm;
    std::string label;
    std::string text;
  };

  std::string name;
  std::string title;
  std::string method;
  std::vector<std::string> findings;  // whole sentences
  std::vector<std::string> notes;
  std::vector<std::string> figures;  // SVG
  Table numbers;                     // every figure's, with all their digits
  Table summary;                     // to read on the page
  std::vector<Example> examples;
};

// The jobs all have results.
Section analyze_heatmap(const AnalysisSpec& spec, const std::vector<JobRows>& jobs);
Section analyze_proportion(const AnalysisSpec& spec, const std::vector<JobRows>& jobs);

}  // namespace patchsweep
