#include "src/core/table.h"

#include <algorithm>
#include <cctype>

#include "src/base/strings.h"

namespace patchsweep {
namespace {

std::string letters_and_digits(std::string_view name) {
  std::string kept = lower(name);
  std::erase_if(kept, [](unsigned char letter) { return letter < 0x80 && std::isalnum(letter) == 0; });
  return kept;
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

bool is_same_name(std::string_view first, std::string_view second) {
  return letters_and_digits(first) == letters_and_digits(second);
}

Row joined(Row first, const Row& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

}  // namespace patchsweep
