#pragma once

#include <string>
#include <vector>

#include "analysis/figures/axis_scale.h"
#include "analysis/page/word_diff.h"
#include "analysis/stats/statistics.h"
#include "src/store/job_rows.h"
#include "src/study/spec/analysis_spec.h"

namespace patchsweep {

// What one analysis has to show.
struct Section {
  struct Example {
    std::string arm;
    std::string label;
    std::string text;
  };

  // Two texts that were drawn with the same random numbers.
  struct TextPair {
    std::string title;
    std::array<std::string, 2> sides;
    std::array<std::vector<MarkedText>, 2> texts;
  };

  // A main number, named so that it can stand beside another analysis's or another model's.
  struct Headline {
    std::string subject;  // what is measured, and on which items
    std::string arm;      // without the layer and token, which differ between models
    std::string place;    // those, or empty
    double value = undefined;
    Interval interval;
    std::string count;  // "200 samples"
    Unit unit = Unit::plain;

    Headline with(double number, Interval range, std::string counted, Unit kind) const {
      return {subject, arm, place, number, range, std::move(counted), kind};
    }
  };

  struct Tabulation {
    std::string name;  // empty for the section's main one
    Table numbers;     // for the file, with all their digits
    Table summary;     // for the page
  };

  std::string name;
  std::string title;
  std::string method;
  std::vector<std::string> findings;  // whole sentences
  std::vector<std::string> notes;
  std::vector<std::string> figures;  // SVG
  std::vector<Tabulation> tables;
  std::vector<Example> examples;
  std::vector<TextPair> pairs;
  std::vector<Headline> headlines;
};

// Beyond these, a page says that the rest is in the CSV file.
inline constexpr size_t most_figures = 24;
inline constexpr size_t most_findings = 12;
inline constexpr size_t most_rows = 120;
inline constexpr size_t examples_per_arm = 2;

struct AnalysisInput {
  const AnalysisSpec& spec;
  const Vocabulary& vocabulary;
  std::vector<JobRows> jobs;  // those that have results: one at least
  std::optional<JobRows> control;
};

Section analyze_heatmap(const AnalysisInput& input);
Section analyze_proportion(const AnalysisInput& input);
Section analyze_best_patch(const AnalysisInput& input);
Section analyze_difference(const AnalysisInput& input);
Section analyze_assignment(const AnalysisInput& input);
Section analyze_rank(const AnalysisInput& input);
Section analyze_shift(const AnalysisInput& input);
Section analyze_agreement(const AnalysisInput& input);
Section analyze_odds(const AnalysisInput& input);
Section analyze_perplexity(const AnalysisInput& input);
Section analyze_confirm(const AnalysisInput& input);

}  // namespace patchsweep
