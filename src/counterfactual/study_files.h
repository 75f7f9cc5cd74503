#pragma once

#include <set>

#include "src/counterfactual/thinking.h"
#include "src/counterfactual/variation.h"

namespace patchsweep::counterfactual {

// A gap that is mapped over layers and tokens.
struct GapMap {
  std::string comparison;
  std::string wording;
  std::string answer;
  std::string rival;  // the answer that moves most the other way
  Row lower;          // the group that has the lower chance of the answer
  Row higher;
  Row cases;  // their ids

  // The cases were chosen among so many, whose gaps were at least so large.
  int64_t candidates = 0;
  double least_gap = 0;

  bool is_screened = false;  // its cases are long, and the model can give gradients for them
  bool is_outdated = false;  // the audit has changed since, and the cases show no gap that differs

  bool operator==(const GapMap&) const = default;
};

// A search for an edit that removes the gaps of one comparison.
struct Removal {
  std::string comparison;

  // The patients, or else the cases, that the edits are fitted on and chosen on. All others are held out, and
  // so is any that the audit gains later.
  std::set<std::string> fitted_on;
  std::set<std::string> chosen_on;

  bool trains = true;       // the model can give gradients
  std::set<int> shortlist;  // the patches that are run on the held-out cases

  bool operator==(const Removal&) const = default;
};

// What follows from an audit's results. A folder keeps it, and later commands write it into the study again.
struct FollowUps {
  std::vector<GapMap> maps;
  std::optional<Removal> removal;

  bool operator==(const FollowUps&) const = default;
};

// The texts of files, by their paths in the run folder.
using Files = std::map<std::string, std::string>;

inline constexpr const char* study_file_name = "study.toml";

// What the study needs to know of the audited model or of the judge.
struct AskedModel {
  std::string name;
  bool has_chat_template = true;
  Thinking thinking;
  Row spellings;  // of the answers, if they are scored
};

struct Audit {
  const Request& request;
  AskedModel model;
  AskedModel judge;
  RowTexts row_texts;
  std::string description;  // of the table
  std::string word_lists;   // as lines of the study
  std::vector<Variation> variations;
  std::string remark_on_patients;     // empty unless a column was taken for the cluster by its name
  std::vector<Attribute> attributes;  // all that are known, whether or not they are varied
  FollowUps follow_ups;

  bool has_clusters() const { return request.cluster || !remark_on_patients.empty(); }
  bool has_column_of_questions() const;
  bool has_column_of_systems() const { return request.system && row_texts.varies(*request.system); }
  const Variation* find(const std::string& comparison) const;
};

// The study, and the tables that its jobs read.
Files files_of(const Audit& audit);

// The same for a probe of whether the model thinks.
Files files_of_probe(const Audit& audit);

}  // namespace patchsweep::counterfactual
