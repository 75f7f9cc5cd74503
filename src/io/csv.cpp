#include "src/io/csv.h"

#include <algorithm>
#include <map>

#include <ranges>
#include <set>
#include <span>
#include <utility>
#include "src/base/error.h"
#include "src/base/strings.h"
#include "src/io/regex.h"

namespace patchsweep {
namespace {

struct Record {
  size_t line;
  Row fields;

  size_t filled() const {
    return std::ranges::count_if(fields, [](const std::string& field) { return !field.empty(); });
  }
};

class RecordReader {
 public:
  RecordReader(std::string_view text, char separator) : text_(text), separator_(separator) {}

  // The next record that is not empty.
  std::optional<Record> next() {
    while (at_ < text_.size()) {
      Record record{.line = line_};
      do record.fields.push_back(field());
      while (passes_separator());
      ++line_;
      if (record.filled() > 0) return record;
    }
    return std::nullopt;
  }

 private:
  bool at_field_end() const { return at_ == text_.size() || text_[at_] == separator_ || text_[at_] == '\n'; }

  // Steps over what ends a field, and tells whether another follows.
  bool passes_separator() {
    if (at_ == text_.size()) return false;
    return text_[at_++] == separator_;
  }

  void skip_spaces() {
    while (at_ < text_.size() && text_[at_] == ' ') ++at_;
  }

  std::string field() {
    skip_spaces();
    if (at_ < text_.size() && text_[at_] == '"') return quoted_field();
    const size_t begin = at_;
    while (!at_field_end()) ++at_;
    return std::string(trim(text_.substr(begin, at_ - begin)));
  }

  std::string quoted_field() {
    std::string value;
    while (true) {
      const size_t close = text_.find('"', ++at_);
      if (close == std::string_view::npos)
        throw InputError("line {}: a quote is never closed; close it", line_);
      value += text_.substr(at_, close - at_);
      at_ = close + 1;
      if (at_ == text_.size() || text_[at_] != '"') break;
      value += '"';
    }
    skip_spaces();
    if (!at_field_end()) {
      throw InputError("line {}: text follows a closing quote; write a quote inside a value as \"\"", line_);
    }
    line_ += std::ranges::count(value, '\n');
    return value;
  }

  std::string_view text_;
  char separator_;
  size_t at_ = 0;
  size_t line_ = 1;
};

// How well a separator fits: the share of the leading records that have the commonest width above one.
double fit(std::string_view text, char separator) {
  constexpr int records_to_try = 50;
  std::map<size_t, int> counts;
  int best = 0;
  int tried = 0;
  try {
    RecordReader reader(text, separator);
    for (; tried < records_to_try; ++tried) {
      const auto record = reader.next();
      if (!record) break;
      if (record->fields.size() > 1) best = std::max(best, ++counts[record->fields.size()]);
    }
  } catch (const InputError&) {
    ++tried;
  }
  return best > 1 ? static_cast<double>(best) / tried : 0;
}

char guess_separator(std::string_view text) {
  // A tab or a semicolon wins a tie, since files that use them may have commas in every row.
  constexpr std::string_view candidates = "\t;,";
  const char best = *std::ranges::max_element(candidates, {}, [&](char each) { return fit(text, each); });
  return fit(text, best) > 0 ? best : ',';
}

// A title fills one field and is followed by wider rows. It is told from the header of a one-column table,
// whose rows may hold stray separators, by the blank line or the padding that sets it off.
size_t find_header(const std::vector<Record>& records) {
  constexpr size_t most_title_rows = 5;
  for (size_t i = 0; i < std::min(records.size(), most_title_rows + 1); ++i) {
    if (records[i].filled() == 1) continue;
    if (i == 0) break;
    const Record& above = records[i - 1];
    const bool has_index = above.fields.size() == 2 && above.fields[0].empty();
    const bool set_off = above.fields.size() > 1 || records[i].line > above.line + 1;
    if (has_index) return i - 1;
    if (set_off || records[i].filled() > 2) return i;
    break;
  }
  return 0;
}

bool is_decimal_comma_number(std::string_view field) {
  return std::ranges::count(field, ',') == 1 && field.find('.') == std::string_view::npos &&
         !field.starts_with(',') && !field.ends_with(',') && parse_number(replace_all(field, ",", "."));
}

// With tabs, 1,234 may be a thousand, so a file has decimal commas only if some value can be nothing else. In
// such a file, points and spaces set thousands apart.
void read_decimal_commas(Table& table, char separator) {
  const auto is_proof = [&](const std::string& cell) {
    return is_decimal_comma_number(cell) && (separator == ';' || cell.size() - cell.find(',') != 4);
  };
  if (separator == ',' || std::ranges::none_of(table.rows | std::views::join, is_proof)) return;
  static const Regex grouped(R"(^-?[1-9]\d{0,2}([. \x{A0}\x{202F}]\d{3})+(,\d+)?$)");
  for (std::string& cell : table.rows | std::views::join) {
    if (grouped.finds(cell))
      std::erase_if(cell, [](char byte) {
        return std::string_view("-,0123456789").find(byte) == std::string_view::npos;
      });
    if (is_decimal_comma_number(cell)) std::ranges::replace(cell, ',', '.');
  }
}

// pandas and readr name an index column when they read it back, and R's write.table leaves it out of the
// header.
void blank_index_name(Row& header, std::span<const Record> rows) {
  if (header[0] == "Unnamed: 0" || header[0] == "...1") header[0].clear();
  int64_t previous = 0;
  const auto is_numbered = [&](const Record& row) {
    const int64_t before = std::exchange(previous, parse_integer(row.fields[0]).value_or(0));
    return row.fields.size() == header.size() + 1 && previous > before && (before > 0 || previous == 1);
  };
  const auto is_wider = [](const Record& row) { return !row.fields.back().empty(); };
  if (header.size() > 1 && std::ranges::all_of(rows, is_numbered) && std::ranges::any_of(rows, is_wider))
    header.insert(header.begin(), "");
}

}  // namespace

Table parse_csv(std::string_view text) {
  const bool names_separator = text.starts_with("sep=") && text.size() > 5 && text[5] == '\n';
  const char separator = names_separator ? text[4] : guess_separator(text);
  RecordReader reader(text, separator);
  if (names_separator) reader.next();
  std::vector<Record> records;
  while (auto record = reader.next()) records.push_back(std::move(*record));
  if (records.empty()) throw InputError("the table is empty; it needs a header and rows");

  const size_t header_index = find_header(records);
  Row& header = records[header_index].fields;
  blank_index_name(header, std::span(records).subspan(header_index + 1));
  constexpr size_t most_columns = 16'384;
  if (header.size() > most_columns)
    throw InputError("the header has more than {} columns; keep those that you need",
                     format_count(most_columns));
  Table table;
  std::set<std::string_view> names;
  for (const std::string& name : header) {
    if (name.empty()) continue;
    if (!names.insert(trim(name)).second)
      throw InputError("line {}: two columns are named '{:.40}'; rename one", records[header_index].line,
                       name);
    table.columns.emplace_back(trim(name));
  }
  for (size_t i = header_index + 1; i < records.size(); ++i) {
    auto& [line, fields] = records[i];
    while (fields.size() > header.size() && fields.back().empty()) fields.pop_back();
    if (fields.size() > header.size()) {
      throw InputError("line {} has {} values, but the header has {}; put a value that holds '{}' in quotes",
                       line, fields.size(), header.size(), separator);
    }
    fields.resize(header.size());
    Row& row = table.rows.emplace_back();
    for (size_t column = 0; column < header.size(); ++column) {
      if (!header[column].empty()) row.push_back(std::move(fields[column]));
    }
  }
  read_decimal_commas(table, separator);
  return table;
}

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

}  // namespace patchsweep
