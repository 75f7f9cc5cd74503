#include <iostream>

#include "analysis/commands.h"
#include "src/base/strings.h"
#include "src/io/encoding.h"
#include "src/io/json.h"
#include "src/measure/label.h"

namespace patchsweep {
namespace {

// A label from another source stays, since comparing the two is a common reason to be here.
constexpr const char* kept_label = "previous_label";

void label_json_lines(LabelKind kind, std::string_view text) {
  size_t number = 0;
  for (const std::string_view line : split(text, '\n')) {
    ++number;
    if (trim(line).empty()) continue;
    at_place(fmt::format("line {}", number), [&] {
      auto record = parse_json<OrderedJson>(line);
      if (!record.contains("text") || !(record["text"].is_string() || record["text"].is_null()))
        throw InputError("add a \"text\" key that holds a string");
      if (record.contains("label")) record[kept_label] = OrderedJson(record["label"]);
      record["label"] = read_label(kind, record["text"].is_null() ? "" : record["text"].get<std::string>());
      std::cout << record.dump() << '\n';
    });
  }
}

void label_csv(LabelKind kind, std::string_view text, Formulas formulas) {
  Table table = parse_csv(text);
  const std::optional<size_t> column = table.find_loosely("text");
  if (!column) throw InputError("there is no column 'text'; rename the one that holds the texts");
  if (const auto earlier = table.find("label")) table.columns[*earlier] = kept_label;
  table.columns.emplace_back("label");
  write_csv_row(std::cout, table.columns, formulas);
  for (Row& row : table.rows) {
    row.emplace_back(read_label(kind, row[*column]));
    write_csv_row(std::cout, row, formulas);
  }
}

}  // namespace

void label_file(const std::string& kind, const fs::path& file, Formulas formulas) {
  const LabelKind parsed = label_kinds.parse(kind);
  const std::string text = read_text(file);
  const bool is_json = table_format_of(file) == TableFormat::json_lines || trim(text).starts_with('{');
  at_place(file.string(),
           [&] { is_json ? label_json_lines(parsed, text) : label_csv(parsed, text, formulas); });
}

}  // namespace patchsweep
