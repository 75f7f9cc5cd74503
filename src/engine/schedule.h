#pragma once

#include "src/arch/architecture.h"
#include "src/core/patch.h"
#include "src/engine/limits.h"
#include "src/engine/prefix_cache.h"

namespace patchsweep::engine {

// All that a task asks of the model before any decoding: one prompt, under at most one patch beside those
// that the prompt holds.
struct Prefill {
  const Prompt* prompt = nullptr;
  const Patch* patch = nullptr;
  std::vector<CapturePoint> reads;
  bool reads_clean_too = false;  // the clean run's activations at the same points
  // Each follows the prompt on its own, and gives the final state of each of its tokens.
  std::span<const Tokens> continuations;
  // The replies that will be written after the prompt, and the slots that each may need.
  int64_t replies = 0;
  int64_t slots_per_reply = 0;
};

// The stream after the last layer, from which the next token is predicted.
inline CapturePoint final_state(const arch::Architecture& model, int position) {
  return {Site::resid, model.layers - 1, position};
}

// A source that is one prompt is read along with the unit's other prompts. Any other has its vectors
// beforehand.
inline bool is_one_prompt(const Source& source) {
  return source.added.size() == 1 && source.subtracted.empty();
}

// The order of a unit's prefills, and which of them are admitted together as a wave. It counts and never
// computes, so `plan` uses it too. All that it decides follows from the prefills and the limits.
class Schedule {
 public:
  struct Entry {
    size_t index = 0;  // among the prefills as they were given
    const Prefill* prefill = nullptr;
    ChunkPath chunks;
    ChunkPath source_chunks;  // empty unless the patch's source is one prompt

    // A patch changes nothing before its first position or below its first stage, so its run starts there.
    int first_position = 0;
    int first_stage = 0;
    bool resumes = true;  // with the clean run's branch at that stage, and not from its tokens

    // Whether an activation comes from the patched run, and not from the clean one.
    bool is_patched(model::HookPoint at, int position) const {
      // The branch of the stage at which a run resumes has been computed by the clean run alone.
      const int first = first_stage + (resumes && model::lies_within_branch(at.point) ? 1 : 0);
      return prefill->patch != nullptr && position >= first_position && at.stage >= first;
    }
  };

  struct Usage {
    int64_t slots = 0;
    int64_t vectors = 0;
    int64_t tokens = 0;
    int64_t replies = 0;

    Usage& operator+=(const Usage& other);
  };

  // What is free for a wave.
  struct Room {
    int64_t slots = 0;
    int64_t rows = 0;
    int64_t records = Limits::no_limit;  // each of its tokens leaves one in a model with recurrent layers
  };

  struct Wave {
    size_t end = 0;  // one past its last entry
    Usage usage;
  };

  // The prefills must outlive the schedule. Throws if a patch could never fire.
  Schedule(std::span<const Prefill> prefills, const arch::Architecture& model, const Limits& limits);

  // Prompts that start alike are neighbours, so a shared chunk is needed for one stretch of the unit.
  const std::vector<Entry>& entries() const { return entries_; }

  // The entries from `first` on that fit. The last one may have room for only some of its replies. With
  // `must_start`, the first is taken whatever it needs.
  Wave take_wave(size_t first, const Room& room, bool must_start) const;

  // The most that any wave needs of each thing. Call it before anything is computed.
  Usage peak() const;

  // What the recurrent layers need for that peak.
  model::RecurrentRoom recurrent_room(const Usage& peak) const;

 private:
  void ask_for_captures(const Entry& entry);
  int64_t record_limit() const;

  Limits limits_;
  PrefixCache cache_;
  std::vector<Entry> entries_;
};

}  // namespace patchsweep::engine
