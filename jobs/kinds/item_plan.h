#pragma once

#include "jobs/kinds/item_prompt.h"
#include "sharding/units.h"
#include "src/engine/tasks.h"

namespace patchsweep::jobs {

// An item's baseline, or one point of one of its patches' grids.
struct Cell {
  Arm arm = Arm::baseline;
  GridPoint point;
  int draw = 0;  // which of the random vectors

  Digest identity;  // of all that decides the cell's outcomes

  // The first cell of the job with this identity, which alone is computed.
  int64_t origin_item = 0;
  int64_t origin_cell = 0;
  bool is_copy = false;

  bool is_baseline() const { return arm == Arm::baseline; }
};

// All that there is to do for one item. Its rows are those of its cells, in order, the baseline's first.
struct ItemPlan {
  int64_t item;
  std::optional<ItemPrompt> text;  // a chat API has neither of these two
  Prompt prompt;
  std::vector<Patch> patches;          // each of the job's, without layers, positions or scale
  std::shared_ptr<const Source> self;  // the source of the self controls
  std::vector<Cell> cells;
  int model_layers = 0;
  int64_t seed = 0;

  // Filled in by the job's kind.
  int64_t rows_per_cell = 1;
  std::vector<sharding::RowGroup> groups;
  std::vector<Tokens> answers;
  std::vector<std::string> answer_texts;
  std::vector<CapturePoint> capture_points;
  std::string prefill;
  Tokens after_thought;  // the prefill, where the model thinks first

  int length() const { return static_cast<int>(prompt.tokens.size()); }
  int64_t rows() const { return std::ssize(cells) * rows_per_cell; }

  // Unset for the baseline.
  std::optional<Patch> patch_of(const Cell& cell) const;

  int first_patched() const;  // or else the last position

  // The tokens from a cell's patch on. The prompt itself is counted apart, so a baseline has only its last.
  int own_tokens(const Cell& cell) const;
};

// Some of one cell's rows.
struct Slice {
  std::shared_ptr<const ItemPlan> plan;
  int64_t cell_index;
  int64_t first;
  int64_t count;

  const Cell& cell() const { return plan->cells[cell_index]; }
  RowAddress address() const { return {plan->item, cell_index * plan->rows_per_cell + first}; }
};

}  // namespace patchsweep::jobs
