#pragma once

#include <map>
#include <memory>

#include "src/model/batch.h"

namespace patchsweep::model {

// How much of each kind of memory the recurrent layers have for one unit.
struct RecurrentRoom {
  int64_t records = 0;
  int64_t snapshots = 0;
  int64_t replies = 0;
};

// What the recurrent layers do in one pass. It is the same for all of them.
struct RecurrentPlan {
  InputList<RecurrentRun> preparations;  // they only make states, and come first
  InputList<RecurrentRun> runs;          // one for each of the batch's sequences
  InputList<int32_t> records;            // of the runs' tokens
  InputList<int32_t> row_records;        // where each row's own is written
};

// Keeps track of what recurrent layers remember of the tokens in the KV pool's slots. It holds no tensors.
//
// A recurrent layer sums up a text in a state, which takes as much memory as thousands of tokens' keys. So
// few states are kept. Instead, each token of a prompt leaves a record of the layer's inputs, and a sequence
// replays the records since the last state on its way:
//
//   tokens     | system prompt |  n  o  t  e  | ...
//   kept                       S  r  r  r  r         S is a snapshot, and r a record
//   a patch at t               └─ r  r  t  e         replays two tokens, and computes the rest
//
// Replaying takes the very steps that computing took, so no result depends on which snapshots there are. A
// reply owns a state, which each decode step advances, and keeps only the records that the convolution still
// reads.
class RecurrentLedger {
 public:
  explicit RecurrentLedger(const RecurrentRoom& room);

  int64_t free_records() const { return records_.free_count(); }

  // Moved slots share what they had with the slots that they came from.
  void move(std::span<const KvMove> moves);
  void forget(KvSpan slots);

  // Adds its lists to the batch's inputs. `copies` gets the records that must be copied before the pass.
  RecurrentPlan plan(Batch& batch, std::vector<KvMove>& copies);

 private:
  // A number that goes back to its pool with its last holder.
  using Held = std::shared_ptr<const int32_t>;

  class Numbers {
   public:
    Numbers(int64_t first, int64_t count);

    int64_t free_count() const { return std::ssize(*free_); }
    Held take();

   private:
    std::shared_ptr<std::vector<int32_t>> free_;
  };

  // A text's slots so far, and the last of them after which there is a state.
  struct Path {
    std::vector<int32_t> slots;  // from a convolution's reach before the first token that the state lacks
    std::optional<int32_t> state_slot;
  };

  // The lists of the pass that is being planned.
  struct Draft {
    std::vector<RecurrentRun> preparations;
    std::vector<RecurrentRun> runs;
    std::vector<int32_t> records;
    std::map<int32_t, Held> new_states;  // by slot; they exist only after the pass
    std::vector<Held> in_use;            // which the pass still reads, though no slot may hold them
  };

  std::vector<int32_t> give_records(const Batch& batch, std::vector<KvMove>& copies);
  Path path_through(std::span<const KvSpan> spans) const;
  RecurrentRun replay_of(const Path& path, Draft& draft);
  void plan_prefill(const Sequence& sequence, int32_t first_row, Draft& draft);
  void plan_decode(const Sequence& sequence, int32_t row, Draft& draft);
  void snapshot_prompt(const Sequence& sequence, Draft& draft);

  // Null if all snapshots are in use in this pass. Otherwise the one that was used longest ago may make room.
  Held take_snapshot();
  bool is_snapshot(const Held& state) const { return *state < std::ssize(last_uses_); }

  Numbers records_;
  Numbers snapshots_;
  Numbers reply_states_;
  std::map<int32_t, Held> record_at_;  // by slot
  std::map<int32_t, Held> state_after_;
  std::vector<int64_t> last_uses_;  // the pass that last used each snapshot
  int64_t passes_ = 0;
};

}  // namespace patchsweep::model
