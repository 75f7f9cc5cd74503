#pragma once

#include <optional>
#include <string>
#include <vector>

#include "src/io/table.h"
#include "src/store/columns.h"

namespace patchsweep {

// Where a patch acts or an activation is read, as the study names it.
struct PlaceLabel {
  std::string site;
  std::vector<int> layers;
  std::vector<int> tokens;
  std::string token_text;
  std::string token_role;
  std::string token_variable;  // the column of a table that a token came from, if any did
};

// What every row of a job says about itself. A baseline has an empty place and no patch.
struct RowLabel {
  RowAddress address;
  // The first row with the same outcome. Only that one is computed; in a segment, the others' outcomes are
  // blank.
  RowAddress origin;
  int64_t prompt_index = 0;
  int64_t cell = 0;      // from the cell's identity
  int64_t baseline = 0;  // likewise, of the item's baseline
  std::optional<int> patch;
  PlaceLabel place;
  double scale = 0;
  int window = 0;
  std::string operation;
  std::string control;
  std::optional<int> draw;  // which of the random control's vectors
};

void push_label(Columns& columns, const RowLabel& label);

// HDF5 ends a string at a zero byte, so one that a model writes becomes U+FFFD.
std::string storable(std::string_view text);

// The columns that workers compute.
bool is_outcome(std::string_view column);

// What decides a job's columns.
struct JobShape {
  std::string kind;
  int patches = 0;
  bool is_remote = false;
  bool has_operations = false;  // other than replacing
  bool has_controls = false;
};

// The exported columns that follow the variables.
std::vector<std::string> result_columns(const JobShape& job);

// The names that a job's variables cannot have.
std::vector<std::string> reserved_names(const JobShape& job);

std::string axis_table_name(const std::string& job, const std::string& axis);
Block block_of_axis(const std::string& job, const std::string& axis, const Table& table);
Table table_of_axis(const Columns& columns);

// "0+4+8"
std::string format_set(const std::vector<int>& numbers);
std::vector<int> parse_set(std::string_view text);

}  // namespace patchsweep
