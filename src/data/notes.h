#pragma once

#include "src/data/prepared_table.h"
#include "src/data/table_source.h"

namespace patchsweep::data {

// Clinical notes with the columns `note`, `note_id`, `patient` and `sex`, and any that the rules keep.
PreparedTable prepare_notes(const TableSource& source, const TableContext& context);

}  // namespace patchsweep::data
