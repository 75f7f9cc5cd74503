#include "src/data/prepared_table.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "src/base/strings.h"

namespace patchsweep::data {

void PreparedTable::inherit_column(const io::FileTable& file, size_t from, size_t to) {
  rewrites.inherit(file.rewrites, from, to);
  if (file.doubts.contains(from)) doubts[to] = file.doubts.at(from);
}

std::string PreparedTable::describe_steps() const {
  std::string read = format_count(steps.front().rows, "row");
  if (steps.size() == 1) return read;
  std::vector<std::string> dropped;
  for (auto step = steps.begin() + 1; step != steps.end(); ++step)
    dropped.push_back(fmt::format("{} {}", format_count(step->rows), step->reason));
  return fmt::format("{}; dropped {}; {} left", read, fmt::join(dropped, ", "),
                     format_count(std::ssize(table.rows)));
}

bool has_synthetic_rows(const Table& table) {
  const std::optional<size_t> column = table.find_loosely("synthetic");
  return column &&
         std::ranges::any_of(table.rows, [&](const Row& row) { return lower(row[*column]) == "true"; });
}

std::string sex_named(std::string_view cell) {
  const std::string word = lower(trim(cell));
  if (word == "f" || word == "female" || word == "woman") return "female";
  return word == "m" || word == "male" || word == "man" ? "male" : std::string(measure::unknown_label);
}

std::string plain_id(std::string_view cell) {
  if (cell.ends_with(".0") && parse_number(cell)) cell.remove_suffix(2);
  return std::string(cell);
}

}  // namespace patchsweep::data
