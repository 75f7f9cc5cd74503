#pragma once

#include "src/io/tables/table_file.h"

// Each of these gives a file's cells as they are written. `rewrite_values` comes afterwards.

namespace patchsweep::io {

struct DelimitedTable {
  FileTable file;
  char separator;
};

// `text` has "\n" line ends.
DelimitedTable parse_delimited(std::string_view text, const TableOptions& options);

// Also takes one JSON array of objects.
FileTable parse_json_lines(std::string_view text);

FileTable parse_workbook(std::string_view bytes, const TableOptions& options);

FileTable read_parquet(const fs::path& path);

}  // namespace patchsweep::io
