#pragma once

#include <functional>
#include <map>

#include "src/io/tables/table_file.h"
#include "src/measure/vocabulary.h"

namespace patchsweep::data {

// A table, and how it came to have these rows and values.
struct PreparedTable : io::FileTable {
  struct Step {
    std::string reason;
    int64_t rows = 0;
  };

  std::vector<Step> steps;  // the rows that were read, and then those that each rule dropped
  bool is_synthetic = false;
  std::vector<size_t> hidden;             // columns that may never reach a prompt, under any name
  std::map<size_t, std::string> missing;  // by column, the text for an empty cell unless the study gives one

  // Notes that one of these columns is made from a file's, and so shares its rewrites and its doubt.
  void inherit_column(const io::FileTable& file, size_t from, size_t to);

  template <class Test>
  void drop(std::string reason, const Test& test) {
    steps.push_back({std::move(reason), static_cast<int64_t>(std::erase_if(table.rows, test))});
  }

  // "40 rows; dropped 2 empty; 38 left"
  std::string describe_steps() const;
};

// What reading a table needs beside its own settings.
struct TableContext {
  int64_t seed;
  const measure::Vocabulary& vocabulary;
  std::function<int64_t(std::string_view)> count_tokens;
  std::map<std::string, PreparedTable> notes;  // by their settings, since many jobs take the same notes
};

// True if a `synthetic` column says that any row was made up.
bool has_synthetic_rows(const Table& table);

// female, male or unknown.
std::string sex_named(std::string_view cell);

// pandas writes 17 as 17.0 in a column that has a gap.
std::string plain_id(std::string_view cell);
inline constexpr std::string_view plain_id_reason = "without a closing .0";

}  // namespace patchsweep::data
