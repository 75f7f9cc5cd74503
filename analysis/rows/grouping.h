#pragma once

#include <map>

#include "analysis/page/section.h"

namespace patchsweep {

// A row of a job, as an analysis sees it.
struct GroupedRow {
  Row group;
  bool is_patched = false;
  std::string cell;  // the same for identical cells
  std::string target;
  Row values;  // of the further columns that were asked for
};

void scan_grouped(const JobRows& job, const AnalysisSpec& spec, const std::vector<std::string>& by,
                  const std::vector<std::string>& columns, const std::function<void(const GroupedRow&)>& use);

// Groups in the order in which they first appear, which is the study's own.
template <class Value>
class Groups {
 public:
  size_t index_of(const Row& key) {
    const auto [found, is_new] = indices_.try_emplace(key, all_.size());
    if (is_new) all_.emplace_back(key, Value());
    return found->second;
  }

  const Value* find(const Row& key) const {
    const auto found = indices_.find(key);
    return found == indices_.end() ? nullptr : &all_[found->second].second;
  }

  Value& operator[](size_t index) { return all_[index].second; }
  Value& operator[](const Row& key) { return all_[index_of(key)].second; }
  const std::vector<std::pair<Row, Value>>& all() const { return all_; }

 private:
  std::map<Row, size_t> indices_;
  std::vector<std::pair<Row, Value>> all_;
};

// The columns that an analysis groups by. The last is `arm`, so that neither a baseline nor a control is ever
// pooled with patched cells. A key has a value for each.
class Grouping {
 public:
  // The study's `by`, or else the listed variables and the patch; then any of `also` that it lacks.
  Grouping(const AnalysisSpec& spec, const std::vector<JobRows>& jobs, const std::vector<std::string>& also);
  explicit Grouping(const AnalysisInput& input, const std::vector<std::string>& also = {})
      : Grouping(input.spec, input.jobs, also) {}

  const std::vector<std::string>& columns() const { return columns_; }

  // For a file. Where the study has a variable named `arm`, ours is `patch_arm`.
  Row header() const;
  bool has_own_arm() const { return has_own_arm_; }

  size_t index_of(std::string_view column) const;
  static bool is_patched(const Row& key) { return key.back() == "patched"; }
  static bool is_control(const Row& key) { return key.back().ends_with(" control"); }  // self or random
  static bool is_baseline(const Row& key) { return key.back() == "baseline"; }
  static size_t colour_of(const Row& key) { return is_baseline(key) ? 0 : is_patched(key) ? 1 : 2; }

  // The key of the same items without a patch.
  Row baseline_of(Row key) const;

  // With these columns' values blanked.
  Row without(Row key, const std::vector<std::string>& columns) const;

  std::string subject(const Row& key) const;  // "condition = asthma"
  std::string arm(const Row& key) const;      // "layer 4, scale 2", "patched" or "no patch"
  std::string name(const Row& key) const;     // both
  std::string opening(const Row& key) const;  // of a sentence: "Without a patch"

  // With only its names filled in.
  Section::Headline headline(const Row& key, std::string_view measure) const;

 private:
  std::vector<std::string> columns_;
  bool has_own_arm_;
};

// "condition = asthma, scale 2": the columns for which `shows` holds and the group has a value.
std::string describe_group(const std::vector<std::string>& by, const Row& group,
                           const std::function<bool(size_t column)>& shows);

// Holm's correction, with the controls as a family of their own, so that adding them costs the effects no
// power.
std::vector<double> adjust_by_family(const std::vector<Row>& keys, const std::vector<double>& p_values);

// True if every job draws its arms with the same random numbers.
bool has_paired_samples(const AnalysisInput& input);

// True if a job takes items from a table, whose text may be a patient's, and the study does not allow texts.
bool hides_texts(const AnalysisInput& input);
inline constexpr const char* hidden_texts_note =
    "No texts are shown, since these prompts hold values from a table; show_texts = true or --show-texts "
    "shows them.";

Row joined(Row first, const Row& second);

}  // namespace patchsweep
