#pragma once

#include <ostream>

#include "src/core/table.h"

namespace patchsweep::io {

enum class Formulas {
  defused,  // text that a spreadsheet would run gets a leading apostrophe
  untouched
};

void write_csv_row(std::ostream& out, const Row& row, Formulas formulas = Formulas::defused);

}  // namespace patchsweep::io
