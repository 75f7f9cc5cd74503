#include <unordered_map>

#include "src/base/strings.h"
#include "src/io/json.h"
#include "src/io/tables/formats.h"

namespace patchsweep::io {
namespace {

// Gathers the rows. They stay sparse until the last one has shown how wide the table is.
class ObjectRows {
 public:
  void add(const OrderedJson& object) {
    if (!object.is_object()) throw InputError("JSON Lines holds one {{...}} object on each line");
    std::vector<Value>& row = rows_.emplace_back();
    for (const auto& [key, value] : object.items()) {
      const auto [column, is_new] = columns_.try_emplace(key, names_.size());
      if (is_new) names_.push_back(key);
      row.push_back({column->second, text_of(value)});
    }
    values_ += row.size();
    check_table_size(names_.size(), 0, 0);
  }

  Table finish() {
    check_table_size(names_.size(), rows_.size(), values_);
    Table table{.columns = names_};
    for (std::vector<Value>& values : rows_) {
      Row& row = table.rows.emplace_back(names_.size());
      for (Value& value : values) row[value.column] = std::move(value.text);
      values = std::vector<Value>();
    }
    return table;
  }

 private:
  struct Value {
    size_t column;
    std::string text;
  };

  static std::string text_of(const OrderedJson& value) {
    if (value.is_null()) return {};
    std::string text = value.is_string() ? value.get<std::string>() : value.dump();
    if (text.find('\0') != std::string::npos) throw InputError("a value holds \\u0000; remove it");
    return text;
  }

  Row names_;
  std::unordered_map<std::string, size_t> columns_;
  std::vector<std::vector<Value>> rows_;
  size_t values_ = 0;
};

}  // namespace

FileTable parse_json_lines(std::string_view text) {
  ObjectRows rows;
  size_t number = 0;
  if (trim(text).starts_with('[')) {
    for (const OrderedJson& object : parse_json<OrderedJson>(text))
      at_place(fmt::format("element {}", ++number), [&] { rows.add(object); });
    return {.table = rows.finish()};
  }
  for (const std::string_view line : split(text, '\n')) {
    ++number;
    if (trim(line).empty()) continue;
    at_place(fmt::format("line {}", number), [&] { rows.add(parse_json<OrderedJson>(line)); });
  }
  return {.table = rows.finish()};
}

}  // namespace patchsweep::io
