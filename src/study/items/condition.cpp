#include "src/study/items/condition.h"

#include <algorithm>
#include <limits>

#include "src/base/strings.h"
#include "src/io/tables/cell_values.h"

namespace patchsweep::study {

Condition::Condition(const Setting& setting)
    : Condition(setting, setting.is<Setting::List>()    ? Kind::any_of
                         : setting.is<Setting::Table>() ? Kind::all_of
                         : setting.is<std::string>()    ? Kind::text
                         : setting.is<bool>()           ? Kind::truth
                                                        : Kind::number) {}

Condition::Condition(const Setting& setting, Kind kind)
    : column_(setting.key), place_(setting.place()), kind_(kind) {
  constexpr double largest = std::numeric_limits<double>::max();
  switch (kind) {
    case Kind::text:
    case Kind::truth: text_ = setting.as_text(); break;
    case Kind::number:
    case Kind::at_least:
    case Kind::at_most: number_ = setting.number(-largest, largest); break;
    case Kind::none_of: parts_.emplace_back(setting); break;
    case Kind::any_of:
      for (const Setting& element : setting.children) parts_.emplace_back(element);
      break;
    case Kind::all_of:
      setting.allow_only({"min", "max", "not"});
      for (const Setting& part : setting.entries())
        parts_.push_back({part, part.key == "min"   ? Kind::at_least
                                : part.key == "max" ? Kind::at_most
                                                    : Kind::none_of});
  }
}

Condition Condition::respelled_for(const Table& table, size_t column) const {
  Condition respelled = *this;
  if (kind_ == Kind::text) respelled.text_ = io::spelling_in(table, column, text_);
  for (Condition& part : respelled.parts_) part = part.respelled_for(table, column);
  return respelled;
}

bool Condition::holds(const std::string& cell, const std::string& spelled,
                      std::optional<double> number) const {
  const auto part_holds = [&](const Condition& part) { return part.holds(cell, spelled, number); };
  switch (kind_) {
    case Kind::text: return cell == text_ || spelled == text_;
    case Kind::truth: return lower(cell) == text_;
    case Kind::number: return number == number_;
    case Kind::at_least: return number && *number >= number_;
    case Kind::at_most: return number && *number <= number_;
    case Kind::any_of: return std::ranges::any_of(parts_, part_holds);
    case Kind::all_of: return std::ranges::all_of(parts_, part_holds);
    case Kind::none_of: break;
  }
  return std::ranges::none_of(parts_, part_holds);
}

bool Condition::holds(const std::string& cell) const { return holds(cell, cell, parse_number(cell)); }

bool Condition::compares_numbers() const {
  return kind_ == Kind::number || has_bounds() || std::ranges::any_of(parts_, &Condition::compares_numbers);
}

bool Condition::has_bounds() const {
  return kind_ == Kind::at_least || kind_ == Kind::at_most ||
         std::ranges::any_of(parts_, &Condition::has_bounds);
}

std::vector<std::string> Condition::texts() const {
  if (kind_ == Kind::text) return {text_};
  std::vector<std::string> all;
  for (const Condition& part : parts_) all = joined(all, part.texts());
  return all;
}

std::vector<Condition> parse_conditions(const Setting& table) {
  std::vector<Condition> conditions;
  for (const Setting& entry : table.entries()) conditions.emplace_back(entry);
  return conditions;
}

}  // namespace patchsweep::study
