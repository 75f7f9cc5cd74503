#pragma once

#include <string>
#include <string_view>

namespace patchsweep::io {

// A workbook stores dates, percentages and codes such as 00123 as plain numbers. Only a cell's format tells
// what the number means.
class NumberFormat {
 public:
  NumberFormat() = default;

  // `code` is such as "0.00%" or "d-mmm-yy".
  explicit NumberFormat(std::string_view code);

  // Those formats that a workbook names by a number alone.
  static NumberFormat built_in(int id);

  // What the cell shows, but never rounded, and with dates as 2020-01-31. Dates count days from 1900, or in
  // some workbooks from 1904.
  std::string text_of(std::string_view stored, bool counts_from_1904) const;

 private:
  enum class Meaning { number, percentage, date, time };

  Meaning meaning_ = Meaning::number;
  size_t least_digits_ = 1;
  size_t least_decimals_ = 0;
};

}  // namespace patchsweep::io
