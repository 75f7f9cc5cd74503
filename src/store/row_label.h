#pragma once

#include <optional>

#include "src/core/grid_point.h"
#include "src/store/schema.h"

namespace patchsweep::store {

// The tokens at some positions of a prompt.
struct TokenLabel {
  std::string text;
  std::string role;
  std::string variable;  // the column of a table that a token came from, if any did
};

// What every row of a job says about itself.
struct RowLabel {
  RowAddress address;
  // The first row with the same outcome. Only that one is computed; in a segment, the others' outcomes are
  // blank.
  RowAddress origin;
  int64_t prompt_index = 0;
  int64_t cell = 0;      // from the cell's identity
  int64_t baseline = 0;  // likewise, of the item's baseline
  Arm arm = Arm::baseline;

  // A baseline leaves these empty.
  GridPoint point;
  std::string site;
  std::string operation;
  TokenLabel tokens;
  int draw = 0;  // which of the random control's vectors

  bool has_heads = false;  // the job patches some, and so stores their columns
};

void push_label(Columns& columns, const RowLabel& label);

// The labels of a block's rows, as `push_label` stored them. The block must outlive it.
class StoredLabels {
 public:
  explicit StoredLabels(const Columns& columns);

  RowAddress address(int64_t row) const { return {items_[row], item_rows_[row]}; }
  RowAddress origin(int64_t row) const { return {origin_items_[row], origin_rows_[row]}; }
  int64_t cell(int64_t row) const { return cells_[row]; }
  Arm arm(int64_t row) const;
  GridPoint point(int64_t row) const;  // not for a baseline

  // The address must be one of the block's.
  int64_t row_at(const RowAddress& address) const;

 private:
  const std::vector<int32_t>& items_;
  const std::vector<int32_t>& item_rows_;
  const std::vector<int32_t>& origin_items_;
  const std::vector<int32_t>& origin_rows_;
  const std::vector<int64_t>& cells_;
  const std::vector<int32_t>& patches_;
  const std::vector<int32_t>& layers_;
  const std::vector<std::string>& layer_sets_;
  const std::vector<int32_t>& tokens_;
  const std::vector<std::string>& token_sets_;
  const std::vector<double>& scales_;
  const std::vector<int32_t>& windows_;
  const std::vector<std::string>& controls_;
  const std::vector<int32_t>* heads_ = nullptr;  // both are null unless the job patches heads
  const std::vector<std::string>* head_sets_ = nullptr;
};

// A set of layers, heads or tokens is stored as its first member, for those who plot, and in this column as a
// whole.
std::optional<Field<std::string>> set_column_of(std::string_view column);

// "0+4+8"
std::string format_set(const std::vector<int>& numbers);

// HDF5 ends a string at a zero byte, so one that a model writes becomes U+FFFD.
std::string storable(std::string_view text);

}  // namespace patchsweep::store
