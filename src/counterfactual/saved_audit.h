#pragma once

#include <set>

#include "src/counterfactual/study_files.h"

// A folder holds one audit. A later command asks again for all that the folder has results of, so the run
// refuses that command if its model, its question or its cases are other ones.

namespace patchsweep::counterfactual {

// A job that the command wrote, and that has results.
struct SavedJob {
  std::string name;
  std::string table;                 // its path in the run folder
  Row attributes;                    // that it varies; none if it is a map
  std::set<std::string> clusters;    // the values of its table's `cluster`
  std::optional<bool> has_thoughts;  // unset unless it is a score job
};

std::vector<SavedJob> saved_jobs_of_audit(const fs::path& folder);

// `vary`, after the saved comparisons that it lacks. Those in `redo` stay out, so that they are set aside.
Row with_saved_comparisons(const Row& vary, const std::vector<Attribute>& known,
                           const std::vector<SavedJob>& saved, const Row& redo);

// A patient is known by the id of one of their cases. This takes the id that the results have, wherever that
// case now stands in the table.
void keep_names_of_patients(CaseTable& table, const std::vector<SavedJob>& saved);

// Throws if a saved job has no table among the `files`, unless it is in `redo`.
void check_none_is_dropped(const std::vector<SavedJob>& saved, const Row& files, const Row& redo);

}  // namespace patchsweep::counterfactual
