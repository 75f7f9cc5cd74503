#pragma once

#include "src/arch/weight_layout.h"
#include "src/io/gguf.h"

namespace patchsweep::weights {

// Where a GGUF file keeps one tensor of the layout, and how llama.cpp's converter has rewritten it.
struct GgufPlace {
  enum class Change { none, plus_one, negative_exponential };

  std::vector<std::string> names;  // of two tensors if their rows take turns
  int64_t rows = 0;                // of each, or of each expert in it; a vector has a row for each number
  int64_t first_row = 0;
  std::vector<int64_t> row_order;     // where each of our outputs is stored; empty if in its own place
  std::vector<int64_t> column_order;  // likewise for inputs
  Change change = Change::none;

  // The tensor, among `names`, and the row that hold an output.
  std::pair<size_t, int64_t> row_of(int64_t output) const {
    const int64_t stored = row_order.empty() ? output : row_order[output];
    return {stored % std::ssize(names), first_row + stored / std::ssize(names)};
  }
};

GgufPlace place_in(const io::Gguf& file, const arch::Architecture& model, const arch::StoredBlock& block);

}  // namespace patchsweep::weights
