#pragma once

#include "src/study/items/prepared_table.h"
#include "src/study/toml/setting.h"

namespace patchsweep {

// Clinical notes with the columns `note`, `note_id`, `patient` and `sex`, and any that `rules` keeps. `rules`
// is a table's `prepare` setting; the files that it names are found from `folder`.
PreparedTable prepare_notes(const fs::path& file, const Setting& rules, const fs::path& folder,
                            const TableContext& context);

}  // namespace patchsweep
