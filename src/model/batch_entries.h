#pragma once

#include <cstdint>

// The entries of a batch's lists. CUDA kernels read them too, so this header includes nothing of ours.

namespace patchsweep::model {

// In place of a row, in an entry that only pads a list.
inline constexpr int32_t no_row = -1;

struct RowCopy {
  int32_t from = no_row;
  int32_t to = no_row;
};

// As `Edit`, at a row of the batch.
struct RowEdit {
  int32_t row = no_row;
  int32_t vector = 0;
  float keep = 1;
  float gain = 0;
  float pull = 0;
  int32_t reader = 0;
};

// The keys of one KV segment that a token sees: the slots from `begin` up to, but not including, `end`.
struct KeyRange {
  int32_t segment_slot = 0;      // where the segment starts in the pool
  int32_t segment_position = 0;  // and in the text
  int32_t begin = 0;
  int32_t end = 0;
};

// A recurrent layer's way through some tokens of one text. It replays the first, and gives outputs for the
// rest.
struct RecurrentRun {
  int32_t from_state = no_row;  // without one, it starts from zeros
  int32_t to_state = no_row;    // where it leaves its last state, if anywhere
  // Where its tokens begin in the plan's list of records. Those that the convolution reads stand before them.
  int32_t first_record = 0;
  int32_t replayed = 0;
  int32_t first_row = 0;
  int32_t rows = 0;
};

}  // namespace patchsweep::model
