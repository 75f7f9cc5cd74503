#include "src/io/table.h"

#include <algorithm>
#include <cctype>

#include "src/base/strings.h"
#include "src/io/csv.h"
#include "src/io/encoding.h"
#include "src/io/json.h"

namespace patchsweep {
namespace {

std::string letters_and_digits(std::string_view name) {
  std::string kept = lower(name);
  std::erase_if(kept, [](unsigned char letter) { return letter < 0x80 && std::isalnum(letter) == 0; });
  return kept;
}

std::string cell_text(const OrderedJson& value) {
  if (value.is_null()) return {};
  std::string text = value.is_string() ? value.get<std::string>() : value.dump();
  if (text.find('\0') != std::string::npos) throw InputError("a value holds \\u0000; remove it");
  return text;
}

}  // namespace

std::optional<size_t> Table::find(std::string_view column) const {
  const auto found = std::ranges::find(columns, column);
  if (found == columns.end()) return std::nullopt;
  return found - columns.begin();
}

std::optional<size_t> Table::find_loosely(std::string_view column) const {
  if (const auto exact = find(column)) return exact;
  const std::string wanted = letters_and_digits(column);
  if (std::ranges::count(columns, wanted, letters_and_digits) != 1) return std::nullopt;
  return std::ranges::find(columns, wanted, letters_and_digits) - columns.begin();
}

TableFormat table_format_of(const fs::path& path) {
  const fs::path name = lower(path.filename().string());
  const fs::path ending = (name.extension() == ".gz" ? name.stem() : name).extension();
  const bool is_json = ending == ".jsonl" || ending == ".ndjson" || ending == ".json";
  return is_json ? TableFormat::json_lines : TableFormat::delimited;
}

Table parse_json_lines(std::string_view text) {
  std::string lines;
  if (trim(text).starts_with('[')) {
    for (const OrderedJson& record : parse_json<OrderedJson>(text)) lines += record.dump() + '\n';
    text = lines;
  }
  Table table;
  size_t number = 0;
  for (const std::string_view line : split(text, '\n')) {
    ++number;
    if (trim(line).empty()) continue;
    at_place(fmt::format("line {}", number), [&] {
      const auto record = parse_json<OrderedJson>(line);
      if (!record.is_object()) throw InputError("JSON Lines holds one {{...}} object on each line");
      Row& row = table.rows.emplace_back();
      for (const auto& [key, value] : record.items()) {
        if (!table.find(key)) table.columns.push_back(key);
        row.resize(table.columns.size());
        row[*table.find(key)] = cell_text(value);
      }
    });
  }
  for (Row& row : table.rows) row.resize(table.columns.size());
  return table;
}

Table read_table(const fs::path& path, TableFormat format) {
  const std::string text = read_text(path);
  return at_place(path.string(), [&] {
    return format == TableFormat::json_lines ? parse_json_lines(text) : parse_csv(text);
  });
}

}  // namespace patchsweep
