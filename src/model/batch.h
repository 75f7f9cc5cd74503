#pragma once

#include <map>

#include "src/arch/shard.h"
#include "src/model/batch_entries.h"
#include "src/model/batch_inputs.h"
#include "src/model/sequence.h"

namespace patchsweep::model {

// In a decode step, each sequence is one token that starts at the bottom of the model.
enum class Phase { prefill, decode };

// The pool keeps this slot for the rows that only pad a batch.
inline constexpr int32_t spare_slot = 0;

// The sequences of one forward pass as flat lists, with a row for each token and no padding between them.
//
// Rows are ordered by the stage at which they join, so those that a stage works on are always the first ones:
//
//   stage 3   a a a a b b c c c        a starts from its tokens
//   stage 2   a a a a b b C C C        C joins at stage 2, with a clean run's branch
//   stage 1   a a a a b b
//   stage 0   a a a a B B              B joins at stage 0
//
// Nothing attends to what the last stage gives, so that stage keeps only the rows that are captured there.
class Batch {
 public:
  struct Stage {
    int64_t computed_rows = 0;       // whose branch the stage computes
    int64_t computed_sequences = 0;  // that those rows belong to
    int64_t rows = 0;                // with those that join here
  };

  // All heads of a stage share one of these. There each of this rank's heads of each token counts as a row,
  // and a capture first goes to a place of its own, where the ranks' parts are summed.
  struct Hooks {
    std::vector<InputList<RowEdit>> edits;  // by round; no round has two edits of one row
    InputList<RowCopy> captures;            // from a row to a vector, or for a head to that place
    InputList<RowCopy> gathered;            // from that place to a vector
  };

  // A decode step is filled up to `padded_rows`, which makes its shape recur. Throws if a hook could not
  // fire.
  Batch(std::vector<Sequence> given, int stage_count, Phase given_phase, int64_t padded_rows = 0,
        std::span<const arch::HeadShard> own_heads = {});
  Batch(const Batch&) = delete;
  Batch& operator=(const Batch&) = delete;
  ~Batch() = default;

  int64_t rows() const { return positions.size; }

  Phase phase;
  std::vector<Sequence> sequences;
  std::vector<Stage> stages;

  BatchInputs inputs;
  InputList<int32_t> positions;
  InputList<int32_t> slots;  // where each row's keys and values go
  Tokens tokens;
  int64_t embedded_rows = 0;           // which start from their tokens
  InputList<RowCopy> resumed_streams;  // from a vector to a row
  InputList<RowCopy> resumed_branches;
  std::optional<InputList<RowCopy>> last_stage_rows;  // from a row to its new place; unset if all stay
  std::map<HookPoint, Hooks> hooks;

 private:
  void list_rows();
  std::vector<int32_t> choose_last_stage_rows();
  void list_hooks(const std::vector<int32_t>& row_in_last_stage, std::span<const arch::HeadShard> own_heads);
};

// For each token of some sequences, the keys that it sees, in the text's order. Its own segment comes last.
struct VisibleKeys {
  std::vector<int32_t> offsets{0};  // of each token's ranges, and one past the last token's
  std::vector<KeyRange> ranges;

  // A token sees the last `window` keys, its own included, or all of them if that is 0.
  VisibleKeys(std::span<const Sequence> sequences, int window);

  std::span<const KeyRange> of(int64_t token) const {
    return std::span(ranges).subspan(offsets[token], offsets[token + 1] - offsets[token]);
  }
};

}  // namespace patchsweep::model
