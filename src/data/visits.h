#pragma once

#include "src/study/items/prepared_table.h"
#include "src/study/toml/setting.h"

namespace patchsweep {

// Emergency visits under MIMIC-IV-ED's column names, with `age` and `race_group`. What a nurse or doctor
// decided is hidden. `rules` is the table's `prepare` setting.

// `folder` holds triage, edstays and patients, at any depth. Files that `rules` names are found from
// `study_folder`.
PreparedTable read_mimic_ed(const fs::path& folder, const Setting& rules, const fs::path& study_folder);

// One table, whose columns `rules` may map.
PreparedTable read_visits(const fs::path& file, const Setting& rules);

// For the two readers: a table of raw cells under these columns becomes a table of visits.
const std::vector<std::string>& raw_visit_columns();
PreparedTable clean_visits(Table raw);

}  // namespace patchsweep
