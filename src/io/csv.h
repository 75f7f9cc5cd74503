#pragma once

#include <ostream>
#include <string_view>

#include "src/io/table.h"

namespace patchsweep {

// Reads comma-, semicolon- and tab-separated text as spreadsheets, R and pandas write it. Empty rows, a title
// above the header and an index column are dropped. `text` has "\n" line ends.
Table parse_csv(std::string_view text);

enum class Formulas {
  defused,  // text that a spreadsheet would run gets a leading apostrophe
  untouched
};

void write_csv_row(std::ostream& out, const Row& row, Formulas formulas = Formulas::defused);

}  // namespace patchsweep
