#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace patchsweep {

using Row = std::vector<std::string>;

// Text in rows. Every row is as long as `columns`.
struct Table {
  std::vector<std::string> columns;
  std::vector<Row> rows;

  std::optional<size_t> find(std::string_view column) const;

  // Failing an exact match, takes a column that differs only in case, spaces and punctuation.
  std::optional<size_t> find_loosely(std::string_view column) const;
};

// True if two names differ at most in case, spaces and punctuation.
bool is_same_name(std::string_view first, std::string_view second);

Row joined(Row first, const Row& second);

}  // namespace patchsweep
