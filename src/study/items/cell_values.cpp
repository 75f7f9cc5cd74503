#include "src/study/items/cell_values.h"

#include <algorithm>
#include <set>

#include "src/base/names.h"
#include "src/base/strings.h"
#include "src/study/items/dates.h"

#include "src/study/items/table_rules.h"

namespace patchsweep {
namespace {

constexpr Names<DateOrder, 2> date_orders{"order of dates", {"day-first", "month-first"}};

using Cells = std::vector<std::string*>;  // those of one column that are not empty

bool all_are(const Cells& cells, const std::function<bool(const std::string&)>& test) {
  return std::ranges::all_of(cells, [&](const std::string* cell) { return test(*cell); });
}

// Only as programs spell them: "Na" is sodium, and "Nan" a name.
bool names_a_gap(std::string_view cell) {
  constexpr std::array words{"NA", "<NA>", "N/A", "#N/A", "NaN", "nan", "NaT", "NULL", "null"};
  return std::ranges::find(words, cell) != words.end();
}

// In a diagnosis code, 250.0 is not 250.
bool holds_codes(const std::string& column) {
  const std::string name = lower(column);
  return name.find("icd") != std::string::npos || name.find("code") != std::string::npos;
}

void shorten_number(std::string& number) {
  if (number.find("E+") != std::string::npos || number.find("E-") != std::string::npos)
    number = fmt::format("{}", *parse_number(number));
  if (number.find('.') == std::string::npos || number.find_first_of("eE") != std::string::npos) return;
  number.erase(number.find_last_not_of('0') + 1);
  if (number.ends_with('.')) number.pop_back();
  if (number.empty() || number == "-") number = "0";
}

void standardize_dates(const Cells& cells, const std::string& column, const Setting& options) {
  const Setting* given = options.is<Setting::Table>() ? options.find("dates") : nullptr;
  std::vector<std::vector<std::string>> readings;
  for (const DateOrder order : {DateOrder::day_first, DateOrder::month_first}) {
    std::vector<std::string> dates;
    const auto is_date = [&](const std::string& cell) {
      const std::optional<std::string> date = standard_date(cell, order);
      if (date) dates.push_back(*date);
      return date.has_value();
    };
    if (all_are(cells, is_date) && (readings.empty() || readings[0] != dates))
      readings.push_back(std::move(dates));
  }
  if (readings.empty()) return;
  if (readings.size() > 1 && given == nullptr) {
    options.fail(
        R"(the dates in '{0}' can be read with the day or the month first; add dates = "day-first" or "month-first", or verbatim = ["{0}"])",
        column);
  }
  const auto& dates =
      readings.size() > 1 && given->one_of(date_orders) == DateOrder::month_first ? readings[1] : readings[0];
  if (std::ranges::any_of(dates, [](const std::string& date) { return date.starts_with("00"); }))
    options.fail(
        R"(the dates in '{0}' have no century; save them with four-digit years, or add verbatim = ["{0}"])",
        column);
  for (size_t i = 0; i < cells.size(); ++i) *cells[i] = dates[i];
}

}  // namespace

void standardize_values(Table& table, const Setting& options) {
  std::set<size_t> kept;
  if (const Setting* verbatim = options.is<Setting::Table>() ? options.find("verbatim") : nullptr) {
    if (verbatim->is<bool>() && verbatim->boolean()) return;
    for (const std::string& name : verbatim->is<bool>() ? Row() : verbatim->texts())
      kept.insert(column_named(table, name, *verbatim));
  }
  for (size_t column = 0; column < table.columns.size(); ++column) {
    if (kept.contains(column)) continue;
    Cells cells;
    for (Row& row : table.rows) {
      if (names_a_gap(row[column])) row[column].clear();
      if (!row[column].empty()) cells.push_back(&row[column]);
    }
    if (all_are(cells, [](const std::string& cell) { return parse_number(cell).has_value(); })) {
      for (std::string* cell : holds_codes(table.columns[column]) ? Cells() : cells) shorten_number(*cell);
    } else if (all_are(cells, [](const std::string& cell) {
                 return lower(cell) == "true" || lower(cell) == "false";
               })) {
      for (std::string* cell : cells) *cell = lower(*cell);
    } else {
      standardize_dates(cells, table.columns[column], options);
    }
  }
}

}  // namespace patchsweep
