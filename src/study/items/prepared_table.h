#pragma once

#include <functional>
#include <map>

#include "src/io/table.h"
#include "src/measure/vocabulary.h"

namespace patchsweep {

// A table, and how it came to have these rows.
struct PreparedTable {
  Table table;
  std::vector<std::pair<std::string, int64_t>>
      steps;  // rows that were read, then those that each rule dropped
  bool is_synthetic = false;
  std::vector<std::string> remarks;       // on what was read; counts only, never values
  std::vector<size_t> hidden;             // columns that may never reach a prompt, under any name
  std::map<size_t, std::string> missing;  // by column, the text for an empty cell unless the study gives one

  template <class Test>
  void drop(std::string reason, const Test& test) {
    steps.emplace_back(std::move(reason), std::erase_if(table.rows, test));
  }
};

// What reading a table needs beside its own settings.
struct TableContext {
  int64_t seed;
  const Vocabulary& vocabulary;
  std::function<int64_t(std::string_view)> count_tokens;
  std::map<std::string, PreparedTable> notes;  // by their settings, since many jobs take the same notes
};

}  // namespace patchsweep
