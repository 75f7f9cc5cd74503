#pragma once

#include <set>

#include "src/io/tables/table_file.h"

namespace patchsweep::io {

// Turns decimal commas into points, and takes out what sets thousands apart beside them. `separator` is unset
// for a format whose numbers are typed. A column that may hold decimal commas, lists or thousands gets a
// doubt.
void read_decimal_commas(FileTable& file, const std::set<size_t>& columns, std::optional<char> separator,
                         std::optional<char> decimal);

// True for digits with commas among them, such as "1,200", "3,4" or "1,2,3".
bool has_commas_among_digits(std::string_view cell);

// Reads a number that has a decimal point and may have commas between its thousands.
std::optional<double> parse_grouped_number(std::string_view cell);

}  // namespace patchsweep::io
