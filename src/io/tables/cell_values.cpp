#include "src/io/tables/cell_values.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "src/base/strings.h"
#include "src/io/regex.h"
#include "src/io/tables/decimals.h"

namespace patchsweep::io {
namespace {

constexpr std::array<std::string_view, 17> words_for_missing{
    "",     "NA",      "<NA>",    "N/A",   "#N/A",   "NaN",   "nan",    "NaT",    "NULL",
    "null", "#VALUE!", "#DIV/0!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!"};

// True if every value of the column passes. Empty cells are no values.
template <class Test>
bool all_values(const Table& table, size_t column, const Test& test) {
  return std::ranges::all_of(table.rows,
                             [&](const Row& row) { return row[column].empty() || test(row[column]); });
}

bool is_number(const std::string& cell) { return parse_number(cell).has_value(); }
bool is_truth_value(const std::string& cell) {
  return cell.size() <= 5 && (lower(cell) == "true" || lower(cell) == "false");
}

// In a diagnosis code, 250.0 is not 250.
bool holds_codes(const std::string& column) {
  const std::string name = lower(column);
  return name.find("icd") != std::string::npos || name.find("code") != std::string::npos;
}

std::string shortened_number(std::string number) {
  // Only as Excel writes an exponent: "12E-3" is somebody's id.
  static const Regex excels_exponent(R"(^-?\d(\.\d+)?E[+-]\d+$)");
  if (excels_exponent.finds(number)) number = fmt::format("{}", *parse_number(number));
  if (number.find('.') == std::string::npos || number.find_first_of("eE") != std::string::npos) return number;
  number.erase(number.find_last_not_of('0') + 1);
  if (number.ends_with('.')) number.pop_back();
  return number.empty() || number == "-" ? "0" : number;
}

// The column's cells as dates, unless one of them is none.
std::optional<Row> read_as_dates(const Table& table, size_t column, DateOrder order) {
  Row dates;
  for (const Row& row : table.rows) {
    const std::optional<std::string> date = row[column].empty() ? "" : standard_date(row[column], order);
    if (!date) return std::nullopt;
    dates.push_back(*date);
  }
  return dates;
}

void standardize_dates(FileTable& file, size_t column, std::optional<DateOrder> order) {
  const std::string& name = file.table.columns[column];
  const std::optional<Row> day_first = read_as_dates(file.table, column, DateOrder::day_first);
  const std::optional<Row> month_first = read_as_dates(file.table, column, DateOrder::month_first);
  if (!day_first && !month_first) return;
  if (day_first && month_first && day_first != month_first && !order) {
    file.doubts[column] =
        fmt::format(R"(the dates in '{0}' can be read with the day or the month first; add )"
                    R"(dates = "day-first" or "month-first", or verbatim = ["{0}"])",
                    name);
    return;
  }
  const Row& dates =
      !day_first || (month_first && order == DateOrder::month_first) ? *month_first : *day_first;
  if (std::ranges::any_of(dates, [](const std::string& date) { return date.starts_with("00"); })) {
    file.doubts[column] = fmt::format(
        R"(the dates in '{0}' have no century; save them with four-digit years, or add verbatim = ["{0}"])",
        name);
    return;
  }
  for (size_t row = 0; row < dates.size(); ++row)
    file.rewrites.apply(column, "written as year-month-day", file.table.rows[row][column], dates[row]);
}

void standardize_column(FileTable& file, size_t column, const TableOptions& options) {
  const auto rewrite = [&](std::string_view reason, const auto& value_of) {
    for (Row& row : file.table.rows) file.rewrites.apply(column, reason, row[column], value_of(row[column]));
  };
  if (all_values(file.table, column, is_number)) {
    if (!holds_codes(file.table.columns[column])) rewrite("written as the shortest number", shortened_number);
  } else if (all_values(file.table, column, is_truth_value)) {
    rewrite("written as true or false", lower);
  } else {
    standardize_dates(file, column, options.date_order);
  }
}

// pandas writes the code 1 as 1.0 in a column that has a gap.
void replace_codes(FileTable& file, size_t column, const std::map<std::string, std::string>& texts) {
  for (Row& row : file.table.rows) {
    std::string& cell = row[column];
    auto text = texts.find(cell);
    if (text == texts.end() && cell.ends_with(".0") && !holds_codes(file.table.columns[column]))
      text = texts.find(cell.substr(0, cell.size() - 2));
    if (text != texts.end()) file.rewrites.apply(column, "replaced by `codes`", cell, text->second);
  }
}

std::set<size_t> columns_to_rewrite(const Table& table, const TableOptions& options) {
  std::set<size_t> columns;
  for (size_t column = 0; column < table.columns.size() && !options.is_all_verbatim; ++column)
    columns.insert(column);
  for (const std::string& name : options.verbatim) {
    if (const auto column = table.find_loosely(name)) columns.erase(*column);
  }
  return columns;
}

}  // namespace

void rewrite_values(FileTable& file, std::optional<char> separator, const TableOptions& options) {
  for (const std::string& name : options.spelled_columns) {
    const std::optional<size_t> column = file.table.find_loosely(name);
    if (!column || file.spelled.contains(*column)) continue;
    Row& spelled = file.spelled[*column];
    for (const Row& row : file.table.rows) spelled.push_back(row[*column]);
  }
  std::set<size_t> columns = columns_to_rewrite(file.table, options);
  read_decimal_commas(file, columns, separator, options.decimal);
  for (const auto& [name, texts] : options.codes) {
    if (const auto column = file.table.find_loosely(name)) replace_codes(file, *column, texts);
  }
  for (const size_t column : columns) {
    for (Row& row : file.table.rows) {
      if (is_missing(row[column])) file.rewrites.apply(column, "read as missing", row[column], "");
    }
    if (options.standardizes && !file.doubts.contains(column)) standardize_column(file, column, options);
  }
}

bool is_missing(std::string_view cell) {
  return std::ranges::find(words_for_missing, cell) != words_for_missing.end();
}

bool is_missing_in_any_case(std::string_view cell) {
  constexpr size_t longest_word = 7;
  const std::string_view word = trim(cell);
  return word.size() <= longest_word && std::ranges::count(words_for_missing, lower(word), lower) > 0;
}

std::string spelling_in(const Table& table, size_t column, const std::string& value) {
  if (std::ranges::any_of(table.rows, [&](const Row& row) { return row[column] == value; })) return value;
  if (is_missing(value)) return "";
  const auto is_shortest = [](const std::string& cell) {
    return is_number(cell) && shortened_number(cell) == cell;
  };
  if (is_number(value) && !holds_codes(table.columns[column]) && all_values(table, column, is_shortest))
    return shortened_number(value);
  if (is_truth_value(value)) return lower(value);
  const std::optional<std::string> day_first = standard_date(value, DateOrder::day_first);
  const std::optional<std::string> month_first = standard_date(value, DateOrder::month_first);
  if (day_first && month_first && day_first != month_first) return value;
  return day_first.value_or(month_first.value_or(value));
}

}  // namespace patchsweep::io
