#include "src/io/csv.h"

#include "src/base/strings.h"

namespace patchsweep::io {

void write_csv_row(std::ostream& out, const Row& row, Formulas formulas) {
  std::string line;
  for (const std::string& field : row) {
    if (&field != row.data()) line += ',';
    const bool is_formula = trim(field).find_first_of("=+-@") == 0 && !parse_number(field);
    const bool needs_quotes = field.find_first_of(",\"\r\n") != std::string::npos || trim(field) != field;
    if (needs_quotes) line += '"';
    if (is_formula && formulas == Formulas::defused) line += '\'';
    line += needs_quotes ? replace_all(field, "\"", "\"\"") + '"' : field;
  }
  out << line << '\n';
}

}  // namespace patchsweep::io
