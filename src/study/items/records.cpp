#include "src/study/items/records.h"

#include "src/base/error.h"
#include "src/base/strings.h"
#include "src/io/csv.h"
#include "src/io/encoding.h"
#include "src/measure/vocabulary.h"

namespace patchsweep {

std::string sex_named(std::string_view cell) {
  const std::string word = lower(trim(cell));
  if (word == "f" || word == "female" || word == "woman") return "female";
  return word == "m" || word == "male" || word == "man" ? "male" : std::string(unknown_label);
}

std::string plain_id(std::string_view cell) {
  if (cell.ends_with(".0") && parse_number(cell)) cell.remove_suffix(2);
  return std::string(cell);
}

Table read_any_table(const fs::path& file) {
  const std::string text = read_text(file);
  return at_place(file.string(), [&] {
    return trim(text).find_first_of("{[") == 0 ? parse_json_lines(text) : parse_csv(text);
  });
}

bool is_blank(std::string_view cell) {
  const std::string word = lower(trim(cell));
  return word.empty() || word == "na" || word == "nan" || word == "n/a" || word == "null" || word == "#n/a" ||
         word == "<na>";
}

}  // namespace patchsweep
