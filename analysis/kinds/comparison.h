#pragma once

#include <array>
#include <set>

#include "analysis/rows/grouping.h"
#include "src/base/hash.h"

namespace patchsweep {

// What an analysis makes of one text.
struct Reading {
  std::string label;
  double value = 0;

  // For paired samples.
  std::string draw;  // the same for texts that share their random numbers
  std::string cell;
  Digest text_identity;
  std::optional<std::string> text;  // of the first few
};

// The texts of one value of a contrast.
struct Side {
  struct Member {
    std::string cluster;
    std::set<std::string> cells;
    std::vector<Reading> readings;
  };

  std::map<Row, Member> by_pair;  // one member, under an empty key, where the analysis has no `pair`
  std::vector<Section::Example> examples;

  std::vector<Reading> readings() const;
};

struct Comparison {
  Row key;
  std::array<Side, 2> sides;
  bool has_paired_samples = false;  // then each member is one draw of random numbers

  // As for a baseline, where the contrast is between two patches.
  bool has_same_cells() const;
};

using ReadText = std::function<Reading(const GroupedRow& row, const std::string& text, size_t side)>;

// Sorts each group's texts to the two sides of the study's contrast. Where that is `arm`, each patched group
// faces the baseline of its items.
std::vector<Comparison> collect_comparisons(const AnalysisInput& input, const Grouping& grouping,
                                            const ReadText& read);

// Removes those that compare cells with themselves, and adds the rest's examples and any notes to the
// section.
void keep_distinct(std::vector<Comparison>& comparisons, const AnalysisInput& input, Section& section);

}  // namespace patchsweep
