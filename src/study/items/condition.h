#pragma once

#include "src/core/table.h"
#include "src/study/toml/setting.h"

namespace patchsweep::study {

// What a study asks of one column: a value, a list of values, or a table of min, max and not.
class Condition {
 public:
  // The setting's key names the column.
  explicit Condition(const Setting& setting);

  const std::string& column() const { return column_; }
  const std::string& place() const { return place_; }

  // For cells whose spelling in their file is no longer known. Each text that the condition names is spelled
  // as the reader would have stored it in this column.
  Condition respelled_for(const Table& table, size_t column) const;

  // A text matches a cell as it was read, or as its file spells it. `number` is the cell's value, if it has
  // one.
  bool holds(const std::string& cell, const std::string& spelled, std::optional<double> number) const;
  bool holds(const std::string& cell) const;

  bool compares_numbers() const;
  bool has_bounds() const;
  std::vector<std::string> texts() const;

 private:
  enum class Kind { text, truth, number, at_least, at_most, any_of, all_of, none_of };

  Condition(const Setting& setting, Kind kind);

  std::string column_;
  std::string place_;
  Kind kind_;
  std::string text_;
  double number_ = 0;
  std::vector<Condition> parts_;
};

// Each entry of a table such as `where`.
std::vector<Condition> parse_conditions(const Setting& table);

}  // namespace patchsweep::study
