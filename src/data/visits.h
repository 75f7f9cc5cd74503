#pragma once

#include "src/data/prepared_table.h"
#include "src/data/table_source.h"

// Emergency visits under MIMIC-IV-ED's column names, with `age` and `race_group`. What a nurse or doctor
// decided is hidden.

namespace patchsweep::data {

// The source is a folder that holds triage, edstays and patients, at any depth.
PreparedTable read_mimic_ed(const TableSource& source);

// The source is one table, whose columns its rules may map.
PreparedTable read_visits(const TableSource& source);

// For the two readers: a table of raw cells under these columns becomes a table of visits.
const std::vector<std::string>& raw_visit_columns();
PreparedTable clean_visits(PreparedTable visits);

// Likewise. A column such as `gender` that holds numbers is in doubt, until the study says what they mean.
void doubt_codes(PreparedTable& visits, size_t column, const std::string& name_in_file,
                 const io::TableOptions& options);

}  // namespace patchsweep::data
