#pragma once

#include "src/io/tables/table_file.h"
#include "src/study/toml/setting.h"

namespace patchsweep::study {

// The keys that say how a file is to be read.
inline Row table_file_keys() {
  return {"encoding", "separator", "decimal", "sheet", "verbatim", "dates", "codes"};
}

// Lays those keys of `table` over `options`.
io::TableOptions parse_table_options(const Setting& table, io::TableOptions options = {});

// A single character, "tab" or "none".
char parse_separator(const std::string& text);

}  // namespace patchsweep::study
