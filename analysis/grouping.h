#pragma once

#include <map>

#include "analysis/section.h"

namespace patchsweep {

// Reads a job's rows for an analysis: the values that each is grouped by, its target, and some further
// columns. `by` may name any exported column, or `job`.
struct GroupedRow {
  Row group;
  std::string target;
  Row values;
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

  Value& operator[](size_t index) { return all_[index].second; }
  const std::vector<std::pair<Row, Value>>& all() const { return all_; }

 private:
  std::map<Row, size_t> indices_;
  std::vector<std::pair<Row, Value>> all_;
};

// "condition asthma, scale 2": the columns for which `shows` holds and the group has a value.
std::string describe_group(const std::vector<std::string>& by, const Row& group,
                           const std::function<bool(size_t column)>& shows);

bool describes_patch(std::string_view column);

// True if any of the jobs takes items from a table, whose text may be a patient's.
bool uses_tables(const std::vector<JobRows>& jobs);

}  // namespace patchsweep
