#pragma once

#include "src/engine/loaded_patch.h"

namespace patchsweep::engine {

// A prefill that is done. Its keys and vectors stay in their pools for as long as it lives.
struct Prefilled {
  size_t index = 0;  // among the prefills as they were given
  std::vector<KvSegment> keys;
  std::vector<model::VectorId> reads;
  std::vector<model::VectorId> clean_reads;  // if the prefill asks for them
  std::vector<std::span<const model::VectorId>> continuation_states;
  LoadedPatch patch;
  std::vector<VectorBlock> held_vectors;
};

// Where segments stand now. That holds until the next allocation.
std::vector<model::KvSpan> spans_of(std::span<const KvSegment> segments);

// Runs one unit's prefills, wave by wave. It is the only place that makes batches, and it holds no tensors.
//
// A wave has two rounds of forward passes. The first computes the clean chunks that are missing, the sources'
// among them. The second computes the patched runs, each from its first stage and position on, and then the
// continuations. Within a round, sequences of any lengths are packed into passes of equal size.
class Runner {
 public:
  // Whether the prefills are all of a unit's work, so that their progress is the unit's.
  enum class Scope { whole_unit, part_of_unit };

  // The prefills must outlive the runner. A workspace serves one runner at a time.
  Runner(Workspace& workspace, std::span<const Prefill> prefills, const Limits& limits,
         Scope scope = Scope::whole_unit);

  bool is_done() const { return next_ == schedule_.entries().size(); }

  // What replies that have begun are still owed.
  struct Promised {
    int64_t rows = 0;
    int64_t slots = 0;
  };

  // The next prefills that fit beside those replies. With none promised there is at least one, so let go of
  // the last wave first.
  std::vector<Prefilled> run_wave(Promised promised);

  // Runs all waves, and hands over each prefill's reads as [reads, hidden].
  void read_all(const std::function<void(size_t index, std::span<const float> numbers)>& use);

  // One token of each sequence.
  void decode(std::vector<model::Sequence> sequences);

 private:
  struct HeldChunk {
    KvSegment keys;
    VectorBlock vectors;
  };

  std::vector<LoadedPatch> load_patches_of(std::span<const Schedule::Entry> wave);
  std::span<const LoadedPatch> patches_in(const Hold* hold) const;
  void run_clean(std::span<const Schedule::Entry> wave, std::vector<HeldChunk>& held);
  Prefilled allocate(const Schedule::Entry& entry, std::vector<KvSegment>& continuation_keys);
  void add_patched_run(const Schedule::Entry& entry, Prefilled& prefilled,
                       std::vector<model::Sequence>& sequences);
  void add_continuations(const Prefill& prefill, std::span<const KvSegment> keys, Prefilled& prefilled,
                         std::vector<model::Sequence>& sequences);
  // The passes count as the work of so many of the wave's entries.
  void run_passes(std::vector<model::Sequence> sequences, size_t entries);
  void hold_for_next();

  Workspace& workspace_;
  Limits limits_;
  Scope scope_;
  Schedule schedule_;
  std::vector<LoadedPatch> held_patches_;     // of all the unit's prompts
  std::map<const Hold*, size_t> first_held_;  // where each prompt's begin among those
  int64_t records_of_replies_ = 0;            // which prompts must leave free
  size_t next_ = 0;
  double entries_done_ = 0;
  std::vector<HeldChunk> held_;  // the chunks that the next entry shares with those before it
};

// Makes patches whose vectors are needed before their own prompts are read. It runs their sources itself, so
// no other runner may be at work.
MadePatches make_patches_ahead(std::span<const Patch* const> patches, Workspace& workspace,
                               const Limits& limits);

// Of a runner for these prefills.
MemoryNeed memory_needed(std::span<const Prefill> prefills, const arch::Architecture& model,
                         const arch::Footprint& footprint, const Limits& limits);

}  // namespace patchsweep::engine
