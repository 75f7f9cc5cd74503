#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "src/io/files.h"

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

enum class TableFormat { delimited, json_lines };

// By the name's ending, with any ".gz" taken off.
TableFormat table_format_of(const fs::path& path);

Table parse_json_lines(std::string_view text);
Table read_table(const fs::path& path, TableFormat format);

}  // namespace patchsweep
