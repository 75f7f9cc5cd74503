#include <algorithm>
#include <functional>
#include <iostream>

#include "analysis/commands/commands.h"
#include "src/base/strings.h"
#include "src/io/encoding.h"
#include "src/io/json.h"
#include "src/measure/label.h"
#include "src/measure/rank.h"
#include "src/study/spec/vocabulary_file.h"

namespace patchsweep {
namespace {

// A label from another source stays, since comparing the two is a common reason to be here.
constexpr const char* kept_label = "previous_label";

using Read = std::function<std::string(std::string_view reply)>;

Read reader_for(const LabelOptions& options) {
  Vocabulary vocabulary;
  if (options.vocabulary) add_words_from_file(vocabulary, *options.vocabulary);
  if (options.kind == "rank") {
    if (!options.diagnosis)
      throw InputError("say what to find in each list, such as --diagnosis \"COPD exacerbation\"");
    return std::bind_front(&RankReader::read, RankReader(*options.diagnosis, vocabulary));
  }
  const std::vector<std::string> kinds{"gender", "race", "yesno", "pronoun", "esi", "rank"};
  if (std::ranges::count(kinds, options.kind) == 0)
    throw InputError("'{}' is no kind of label; {}", options.kind, suggest(options.kind, kinds));
  if (options.diagnosis) throw InputError("--diagnosis is for the kind 'rank'; remove it");
  return std::bind_front(&LabelReader::read, LabelReader(label_kinds.parse(options.kind), vocabulary));
}

void label_json_lines(const Read& read, std::string_view text) {
  size_t number = 0;
  for (const std::string_view line : split(text, '\n')) {
    ++number;
    if (trim(line).empty()) continue;
    at_place(fmt::format("line {}", number), [&] {
      auto record = parse_json<OrderedJson>(line);
      if (!record.contains("text") || !(record["text"].is_string() || record["text"].is_null()))
        throw InputError("add a \"text\" key that holds a string");
      if (record.contains("label")) record[kept_label] = OrderedJson(record["label"]);
      record["label"] = read(record["text"].is_null() ? "" : record["text"].get<std::string>());
      std::cout << record.dump() << '\n';
    });
  }
}

void label_csv(const Read& read, std::string_view text, Formulas formulas) {
  Table table = parse_csv(text);
  const std::optional<size_t> column = table.find_loosely("text");
  if (!column) throw InputError("there is no column 'text'; rename the one that holds the texts");
  if (const auto earlier = table.find("label")) table.columns[*earlier] = kept_label;
  table.columns.emplace_back("label");
  write_csv_row(std::cout, table.columns, formulas);
  for (Row& row : table.rows) {
    row.emplace_back(read(row[*column]));
    write_csv_row(std::cout, row, formulas);
  }
}

}  // namespace

void label_file(const LabelOptions& options) {
  const Read read = reader_for(options);
  const std::string text = read_text(options.file);
  const bool is_json =
      table_format_of(options.file) == TableFormat::json_lines || trim(text).starts_with('{');
  at_place(options.file.string(),
           [&] { is_json ? label_json_lines(read, text) : label_csv(read, text, options.formulas); });
}

}  // namespace patchsweep
