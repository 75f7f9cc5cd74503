#include "src/engine/runner.h"

#include <algorithm>

#include "src/base/rounding.h"

namespace patchsweep::engine {
namespace {

size_t patched_entries(std::span<const Schedule::Entry> wave) {
  return std::ranges::count_if(wave,
                               [](const Schedule::Entry& entry) { return entry.prefill->patch != nullptr; });
}

}  // namespace

std::vector<model::KvSpan> spans_of(std::span<const KvSegment> segments) {
  std::vector<model::KvSpan> spans;
  spans.reserve(segments.size());
  for (const KvSegment& segment : segments) spans.push_back(*segment);
  return spans;
}

Runner::Runner(Workspace& workspace, std::span<const Prefill> prefills, const Limits& limits, Scope scope)
    : workspace_(workspace),
      limits_(limits),
      scope_(scope),
      schedule_(prefills, workspace.model.architecture(), limits) {
  std::vector<const Patch*> held;
  const auto note_hold = [&](const Prompt& prompt) {
    if (!prompt.hold || !first_held_.try_emplace(prompt.hold.get(), held.size()).second) return;
    for (const Hold::Held& each : prompt.hold->patches) held.push_back(&each.patch);
  };
  for (const Schedule::Entry& entry : schedule_.entries()) {
    note_hold(*entry.prefill->prompt);
    if (!entry.source_chunks.empty()) note_hold(entry.prefill->patch->source->added[0]);
  }
  MadePatches made = make_patches_ahead(held, workspace, limits);

  workspace.means.prepare(prefills, workspace, limits);
  const Schedule::Usage peak = schedule_.peak();
  workspace.keys.reset(peak.slots);
  workspace.model.reserve_recurrence(schedule_.recurrent_room(peak));
  records_of_replies_ = records_per_reply * peak.replies;
  workspace.vectors.reset(peak.vectors + std::ssize(made.vectors) / workspace.model.architecture().hidden);
  held_patches_ = load_patches(std::move(made), workspace);
}

std::span<const LoadedPatch> Runner::patches_in(const Hold* hold) const {
  if (hold == nullptr) return {};
  return std::span(held_patches_).subspan(first_held_.at(hold), hold->patches.size());
}

// The sources' chunks must have been computed.
std::vector<LoadedPatch> Runner::load_patches_of(std::span<const Schedule::Entry> wave) {
  std::vector<PatchToMake> wanted;
  for (const Schedule::Entry& entry : wave) {
    PatchToMake& own = wanted.emplace_back(entry.prefill->patch);
    if (own.patch == nullptr) continue;
    for (const CapturePoint& point : source_points(*own.patch)) {
      const Chunk& chunk = chunk_at(entry.source_chunks, point.position);
      own.captured.push_back(chunk.vectors_at(model::hook_point_of(point), point.position)[0]);
    }
  }
  const auto read = std::bind_front(&model::Model::read_vectors, &workspace_.model);
  std::vector<LoadedPatch> patches = load_patches(make_patches(wanted, workspace_, read), workspace_);
  for (size_t i = 0; i < wave.size(); ++i) patches[i].held = patches_in(wave[i].prefill->prompt->hold.get());
  return patches;
}

std::vector<Prefilled> Runner::run_wave(Promised promised) {
  // Replies at work leave holes between them. Filling the very last ones would move most of the pool's keys.
  const int64_t slack = promised.rows == 0 ? 0 : workspace_.keys.slots() / 32;
  Schedule::Room room{workspace_.keys.free_slots() - promised.slots - slack, limits_.rows - promised.rows};
  if (limits_.counts_records()) room.records = workspace_.model.free_records() - records_of_replies_;
  const size_t end = schedule_.take_wave(next_, room, promised.rows == 0).end;
  const auto wave = std::span(schedule_.entries()).subspan(next_, end - next_);
  if (wave.empty()) return {};
  next_ = end;

  std::vector<HeldChunk> clean;
  run_clean(wave, clean);
  std::vector<LoadedPatch> patches = load_patches_of(wave);

  // An allocation may move other segments, so all come before the first sequence is made.
  std::vector<Prefilled> results;
  std::vector<std::vector<KvSegment>> continuation_keys(wave.size());
  for (size_t i = 0; i < wave.size(); ++i) {
    results.push_back(allocate(wave[i], continuation_keys[i]));
    results.back().patch = std::move(patches[i]);
  }
  workspace_.keys.copy_forks();

  std::vector<model::Sequence> sequences;
  for (size_t i = 0; i < wave.size(); ++i) add_patched_run(wave[i], results[i], sequences);
  // A pass whose rows all join at about the same stage has full matrices at every stage that it runs.
  std::ranges::stable_sort(sequences, {}, &model::Sequence::first_stage);
  for (size_t i = 0; i < wave.size(); ++i)
    add_continuations(*wave[i].prefill, continuation_keys[i], results[i], sequences);
  run_passes(std::move(sequences), patched_entries(wave));
  entries_done_ = static_cast<double>(end);
  hold_for_next();
  return results;
}

void Runner::run_clean(std::span<const Schedule::Entry> wave, std::vector<HeldChunk>& held) {
  std::vector<std::span<Chunk* const>> missing;  // each is a path, up to the chunk that must be computed
  for (const Schedule::Entry& entry : wave) {
    for (const ChunkPath* path : {&entry.chunks, &entry.source_chunks}) {
      for (size_t depth = 0; depth < path->size(); ++depth) {
        Chunk& chunk = *(*path)[depth];
        if (chunk.is_computed()) {
          held.push_back({chunk.keys.lock(), chunk.vectors.lock()});
          continue;
        }
        held.push_back({workspace_.keys.allocate(chunk.size()),
                        workspace_.vectors.allocate(std::ssize(chunk.captured))});
        chunk.keys = held.back().keys;
        chunk.vectors = held.back().vectors;
        missing.push_back(std::span(*path).first(depth + 1));
      }
    }
  }
  std::vector<model::Sequence> sequences;
  for (const auto path : missing) {
    const Chunk& chunk = *path.back();
    model::Sequence& sequence = sequences.emplace_back();
    for (const Chunk* earlier : path.first(path.size() - 1)) sequence.prefix.push_back(*earlier->keys.lock());
    sequence.own = {chunk.keys.lock()->slot, 0};
    sequence.tokens.assign(chunk.tokens.begin(), chunk.tokens.end());
    LoadedPatch{.held = patches_in(chunk.hold)}.add_edits(sequence);
    const VectorBlock vectors = chunk.vectors.lock();
    for (size_t i = 0; i < chunk.captured.size(); ++i)
      sequence.captures.push_back({chunk.captured[i].first, chunk.captured[i].second, (*vectors)[i]});
  }
  run_passes(std::move(sequences), wave.size() - patched_entries(wave));
}

// Gives an entry its segments, and the reads that the clean run has made.
Prefilled Runner::allocate(const Schedule::Entry& entry, std::vector<KvSegment>& continuation_keys) {
  const Prefill& prefill = *entry.prefill;
  Prefilled prefilled{.index = entry.index};
  // Tokens that follow the prompt start at the bottom of the model, so they also attend to the layers that
  // the patched run skips. So does the patched run itself, where a layer shares the keys of a lower one.
  const bool reads_lower_layers =
      !prefill.continuations.empty() || prefill.replies > 0 || workspace_.model.architecture().shares_keys();
  for (const Chunk* chunk : entry.chunks) {
    prefilled.held_vectors.push_back(chunk->vectors.lock());
    if (prefill.patch == nullptr || chunk->end() <= entry.first_position) {
      prefilled.keys.push_back(chunk->keys.lock());
      continue;
    }
    const int before_patch = std::max(0, entry.first_position - chunk->begin);
    prefilled.keys.push_back(
        workspace_.keys.fork(chunk->keys.lock(), reads_lower_layers ? chunk->size() : before_patch));
  }
  for (const Tokens& tokens : prefill.continuations)
    continuation_keys.push_back(workspace_.keys.allocate(std::ssize(tokens)));

  prefilled.reads.resize(prefill.reads.size());
  for (size_t i = 0; i < prefill.reads.size(); ++i) {
    const int position = prefill.reads[i].position;
    const model::HookPoint at = model::hook_point_of(prefill.reads[i]);
    const auto clean = [&] { return chunk_at(entry.chunks, position).vectors_at(at, position)[0]; };
    if (!entry.is_patched(at, position)) prefilled.reads[i] = clean();
    if (prefill.reads_clean_too) prefilled.clean_reads.push_back(clean());
  }
  return prefilled;
}

// A patched run is a sequence for each chunk from the patch on.
void Runner::add_patched_run(const Schedule::Entry& entry, Prefilled& prefilled,
                             std::vector<model::Sequence>& sequences) {
  const Prefill& prefill = *entry.prefill;
  if (prefill.patch == nullptr) return;
  const VectorBlock vectors = workspace_.vectors.allocate(std::ssize(prefill.reads));
  prefilled.held_vectors.push_back(vectors);
  for (size_t depth = 0; depth < entry.chunks.size(); ++depth) {
    const Chunk& chunk = *entry.chunks[depth];
    const int begin = std::max(chunk.begin, entry.first_position);
    if (begin >= chunk.end()) continue;
    const auto clean_at = [&](model::Point point) {
      const auto ids = chunk.vectors_at({entry.first_stage, point}, begin, chunk.end() - begin);
      return std::vector(ids.begin(), ids.end());
    };
    model::Sequence sequence{.prefix = spans_of(std::span(prefilled.keys).first(depth)),
                             .own = {prefilled.keys[depth]->slot, begin - chunk.begin},
                             .tokens = {chunk.tokens.begin() + (begin - chunk.begin), chunk.tokens.end()}};
    if (entry.resumes)
      sequence.from = {entry.first_stage, clean_at(model::Point::stream_in), clean_at(model::Point::branch)};
    prefilled.patch.add_edits(sequence);
    for (size_t i = 0; i < prefill.reads.size(); ++i) {
      const int position = prefill.reads[i].position;
      const model::HookPoint at = model::hook_point_of(prefill.reads[i]);
      if (!entry.is_patched(at, position) || &chunk_at(entry.chunks, position) != &chunk) continue;
      prefilled.reads[i] = (*vectors)[i];
      sequence.captures.push_back({at, position, prefilled.reads[i]});
    }
    sequences.push_back(std::move(sequence));
  }
}

void Runner::add_continuations(const Prefill& prefill, std::span<const KvSegment> keys, Prefilled& prefilled,
                               std::vector<model::Sequence>& sequences) {
  const model::HookPoint top = model::hook_point_of(Site::resid, workspace_.model.architecture().layers - 1);
  for (size_t i = 0; i < keys.size(); ++i) {
    model::Sequence sequence{
        .prefix = spans_of(prefilled.keys), .own = {keys[i]->slot, 0}, .tokens = prefill.continuations[i]};
    const VectorBlock states = workspace_.vectors.allocate(sequence.size());
    const int first_position = sequence.first_position();
    for (int token = 0; token < sequence.size(); ++token)
      sequence.captures.push_back({top, first_position + token, (*states)[token]});
    prefilled.patch.add_edits(sequence);
    prefilled.continuation_states.emplace_back(*states);
    prefilled.held_vectors.push_back(states);
    sequences.push_back(std::move(sequence));
  }
}

// The order is kept, so a sequence never runs before one whose keys it needs.
void Runner::run_passes(std::vector<model::Sequence> sequences, size_t entries) {
  // This keeps a pass within the tiles that one launch of flash attention can have.
  constexpr size_t most_sequences = 4096;
  int64_t tokens = 0;
  for (const model::Sequence& sequence : sequences) tokens += sequence.size();
  if (tokens == 0) return;
  const int64_t pass_tokens = parts_of(tokens, parts_of(tokens, limits_.pass_tokens));

  auto next = sequences.begin();
  while (next != sequences.end()) {
    std::vector<model::Sequence> pass;
    int64_t room = pass_tokens;
    while (room > 0 && next != sequences.end() && pass.size() < most_sequences) {
      if (next->size() > room) {
        pass.push_back(next->take_front(static_cast<int>(room)));
      } else {
        pass.push_back(std::move(*next));
        ++next;
      }
      room -= pass.back().size();
    }
    workspace_.model.forward(std::move(pass), model::Phase::prefill);
    entries_done_ += static_cast<double>(entries * (pass_tokens - room)) / static_cast<double>(tokens);
    if (scope_ == Scope::whole_unit)
      workspace_.report_progress(entries_done_ / static_cast<double>(schedule_.entries().size()));
  }
}

void Runner::hold_for_next() {
  std::vector<HeldChunk> held;
  if (!is_done()) {
    const Schedule::Entry& entry = schedule_.entries()[next_];
    for (const ChunkPath* path : {&entry.chunks, &entry.source_chunks}) {
      for (const Chunk* chunk : *path) {
        if (chunk->is_computed()) held.push_back({chunk->keys.lock(), chunk->vectors.lock()});
      }
    }
  }
  held_ = std::move(held);
}

void Runner::read_all(const std::function<void(size_t index, std::span<const float> numbers)>& use) {
  const size_t hidden = workspace_.model.architecture().hidden;
  while (!is_done()) {
    const std::vector<Prefilled> wave = run_wave({});
    std::vector<model::VectorId> reads;
    for (const Prefilled& prefilled : wave)
      reads.insert(reads.end(), prefilled.reads.begin(), prefilled.reads.end());
    const std::vector<float> numbers = workspace_.model.read_vectors(reads);
    size_t used = 0;
    for (const Prefilled& prefilled : wave) {
      use(prefilled.index, std::span(numbers).subspan(used, prefilled.reads.size() * hidden));
      used += prefilled.reads.size() * hidden;
    }
  }
}

void Runner::decode(std::vector<model::Sequence> sequences) {
  workspace_.model.forward(std::move(sequences), model::Phase::decode);
}

MadePatches make_patches_ahead(std::span<const Patch* const> patches, Workspace& workspace,
                               const Limits& limits) {
  if (patches.empty()) return {};
  std::vector<Prefill> with_patches;
  std::vector<Prefill> sources;  // one for each prompt, with all that is read of it
  std::map<const Source*, size_t> index_of;
  std::map<std::tuple<const Source*, model::HookPoint, int>, model::VectorId> ids;
  std::vector<std::pair<size_t, size_t>> places;  // for each id, its source and its read
  std::vector<PatchToMake> wanted;
  for (const Patch* patch : patches) {
    with_patches.push_back({.patch = patch});
    PatchToMake& own = wanted.emplace_back(patch);
    const Source* const source = patch->source.get();
    for (const CapturePoint& point : source_points(*patch)) {
      const size_t index = index_of.try_emplace(source, sources.size()).first->second;
      if (index == sources.size()) sources.push_back({.prompt = source->added.data()});
      const auto [id, is_new] =
          ids.try_emplace({source, model::hook_point_of(point), point.position}, ids.size());
      own.captured.push_back(id->second);
      if (!is_new) continue;
      places.emplace_back(index, sources[index].reads.size());
      sources[index].reads.push_back(point);
    }
  }

  std::vector<std::vector<float>> activations(sources.size());
  if (!sources.empty()) {
    Runner(workspace, sources, limits, Runner::Scope::part_of_unit)
        .read_all([&](size_t index, std::span<const float> numbers) {
          activations[index].assign(numbers.begin(), numbers.end());
        });
  }
  workspace.means.prepare(with_patches, workspace, limits);
  const size_t hidden = workspace.model.architecture().hidden;
  return make_patches(wanted, workspace, [&](const std::vector<model::VectorId>& captured) {
    std::vector<float> numbers;
    for (const model::VectorId id : captured) {
      const auto [source, read] = places[id];
      std::ranges::copy(std::span(activations[source]).subspan(read * hidden, hidden),
                        std::back_inserter(numbers));
    }
    return numbers;
  });
}

MemoryNeed memory_needed(std::span<const Prefill> prefills, const arch::Architecture& model,
                         const arch::Footprint& footprint, const Limits& limits) {
  const std::vector<Prefill> for_means = SourceMeans::sample_of_work(prefills, model);
  MemoryNeed need;
  for (const std::span<const Prefill> work : {prefills, std::span(for_means)}) {
    const Schedule schedule(work, model, limits);
    const Schedule::Usage peak = schedule.peak();
    const model::RecurrentRoom room = schedule.recurrent_room(peak);
    const int64_t pass_tokens = std::max(std::min(peak.tokens, limits.pass_tokens), peak.replies);
    need.pool =
        std::max(need.pool, peak.slots * footprint.keys_per_token + room.records * footprint.per_record +
                                (room.snapshots + room.replies) * footprint.per_state);
    need.other =
        std::max(need.other, pass_tokens * footprint.work_per_token + peak.vectors * footprint.per_vector);
  }
  return need;
}

}  // namespace patchsweep::engine
