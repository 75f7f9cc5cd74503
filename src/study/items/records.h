#pragma once

#include "src/io/table.h"

namespace patchsweep {

// CSV or JSON Lines, by what it holds: JSON Lines is often called .json.
Table read_any_table(const fs::path& file);

// female, male or unknown.
std::string sex_named(std::string_view cell);

// pandas writes 17 as 17.0 in a column that has a gap.
std::string plain_id(std::string_view cell);

// Empty, or a word that R, pandas or a spreadsheet writes for that.
bool is_blank(std::string_view cell);

}  // namespace patchsweep
