#include "src/engine/schedule.h"

#include <algorithm>
#include <set>

#include "src/base/rounding.h"
#include "src/engine/loaded_patch.h"

namespace patchsweep::engine {

namespace {

using Usage = Schedule::Usage;

void check_fires(const Patch& patch, const Prompt& prompt, const arch::Architecture& model) {
  const auto is_within = [](const std::vector<int>& sorted, int64_t size) {
    return !sorted.empty() && sorted.front() >= 0 && sorted.back() < size;
  };
  if (!is_within(patch.layers, model.layers) || !is_within(patch.positions, std::ssize(prompt.tokens))) {
    throw Error(
        "a patch would never fire: it must lie within the model's {} layers and the prompt's {} tokens",
        model.layers, prompt.tokens.size());
  }
  for (const int layer : patch.layers) {
    if (!is_within(patch.heads, model.heads_of(layer).count))
      throw Error("a patch would never fire, since layer {} lacks one of its heads", layer);
  }
}

// Of the chunks that are neither computed nor counted yet.
Usage clean_usage(const Schedule::Entry& entry, std::set<const Chunk*>& counted) {
  Usage usage;
  for (const ChunkPath* path : {&entry.chunks, &entry.source_chunks}) {
    for (const Chunk* chunk : *path) {
      if (chunk->is_computed() || !counted.insert(chunk).second) continue;
      usage += {.slots = chunk->size(), .vectors = std::ssize(chunk->captured), .tokens = chunk->size()};
    }
  }
  return usage;
}

int64_t vectors_at_one_place(const Patch& patch) {
  if (patch.first_aligned) return std::ssize(patch.positions);
  const auto has_reader = [](const std::shared_ptr<const Source>& source) {
    return !source->readers.empty();
  };
  const int64_t concepts = std::max<int64_t>(1, std::ssize(patch.concepts()));
  return std::ranges::any_of(patch.concepts(), has_reader) ? 2 * concepts : concepts;
}

// A patch of a head acts within attention, so its run starts one stage earlier, if there is one.
void choose_start(Schedule::Entry& entry, const Patch& patch) {
  const int stage =
      model::hook_point_of(patch.site, patch.layers.front()).stage - (patch.site == Site::head ? 1 : 0);
  entry.first_position = patch.positions.front();
  entry.first_stage = std::max(0, stage);
  entry.resumes = stage >= 0;
}

// Of the patched run and the continuations.
Usage own_usage(const Schedule::Entry& entry) {
  Usage usage;
  for (const Tokens& tokens : entry.prefill->continuations)
    usage += {.slots = std::ssize(tokens), .vectors = std::ssize(tokens), .tokens = std::ssize(tokens)};
  const Patch* const patch = entry.prefill->patch;
  if (patch == nullptr) return usage;
  const int length = entry.chunks.back()->end();
  const int64_t patch_vectors =
      std::ssize(patch->layers) * std::ssize(patch->heads) * vectors_at_one_place(*patch);
  return usage += {.slots = length - chunk_at(entry.chunks, entry.first_position).begin,
                   .vectors = patch_vectors + std::ssize(entry.prefill->reads),
                   .tokens = length - entry.first_position};
}

}  // namespace

Usage& Usage::operator+=(const Usage& other) {
  slots += other.slots;
  vectors += other.vectors;
  tokens += other.tokens;
  replies += other.replies;
  return *this;
}

Schedule::Schedule(std::span<const Prefill> prefills, const arch::Architecture& model, const Limits& limits)
    : limits_(limits) {
  for (const Prefill& prefill : prefills) {
    Entry entry{.index = entries_.size(), .prefill = &prefill, .chunks = cache_.add(*prefill.prompt)};
    if (const Patch* patch = prefill.patch) {
      check_fires(*patch, *prefill.prompt, model);
      choose_start(entry, *patch);
      if (patch->source && is_one_prompt(*patch->source))
        entry.source_chunks = cache_.add(patch->source->added[0]);
    }
    ask_for_captures(entry);
    entries_.push_back(std::move(entry));
  }
  cache_.finish();
  std::ranges::stable_sort(entries_, [](const Entry& first, const Entry& second) {
    return first.chunks.back() != second.chunks.back() &&
           first.prefill->prompt->tokens < second.prefill->prompt->tokens;
  });
}

void Schedule::ask_for_captures(const Entry& entry) {
  for (const CapturePoint& read : entry.prefill->reads) {
    const model::HookPoint at = model::hook_point_of(read);
    if (entry.prefill->reads_clean_too || !entry.is_patched(at, read.position))
      PrefixCache::capture(entry.chunks, at, read.position);
  }
  const Patch* const patch = entry.prefill->patch;
  if (patch == nullptr) return;
  if (entry.resumes) {
    cache_.capture_from(entry.chunks, {entry.first_stage, model::Point::stream_in}, entry.first_position);
    cache_.capture_from(entry.chunks, {entry.first_stage, model::Point::branch}, entry.first_position);
  }
  for (const CapturePoint& point : source_points(*patch))
    PrefixCache::capture(entry.source_chunks, model::hook_point_of(point), point.position);
}

Schedule::Wave Schedule::take_wave(size_t first, const Room& room, bool must_start) const {
  Wave wave{.end = first};
  std::set<const Chunk*> counted;
  // The first entry's clean run cannot be avoided. If it counted against these two limits, a long prompt
  // would leave room for only one cell at a time.
  Usage unavoidable;
  while (wave.end < entries_.size()) {
    const Prefill& prefill = *entries_[wave.end].prefill;
    Usage with = wave.usage;
    with += clean_usage(entries_[wave.end], counted);
    if (wave.end == first) unavoidable = with;
    with += own_usage(entries_[wave.end]);

    int64_t replies = std::min(prefill.replies, room.rows - with.replies);
    if (prefill.slots_per_reply > 0)
      replies = std::min(replies, (room.slots - with.slots) / prefill.slots_per_reply);
    // Replies keep their prompts alive from wave to wave, so for them the rows are the limit. Other waves
    // gain nothing from more memory than a few slots for each token, which late patches would fill with
    // copied keys.
    constexpr int64_t slots_per_token = 3;
    const bool is_small_enough = with.tokens - unavoidable.tokens <= limits_.wave_tokens &&
                                 with.slots - unavoidable.slots <= slots_per_token * limits_.wave_tokens;
    const bool has_room = prefill.replies > 0 ? replies > 0 : is_small_enough;
    const bool fits = has_room && with.slots <= room.slots && with.tokens <= room.records &&
                      with.vectors - unavoidable.vectors <= limits_.vectors;
    const bool is_forced = must_start && wave.end == first;
    if (!fits && !is_forced) break;

    replies = std::min(prefill.replies, std::max<int64_t>(1, replies));
    with += {.slots = replies * prefill.slots_per_reply, .replies = replies};
    wave = {wave.end + 1, with};
    if (replies < prefill.replies) break;
  }
  return wave;
}

int64_t Schedule::record_limit() const {
  const bool has_replies = !entries_.empty() && entries_[0].prefill->replies > 0;
  return has_replies ? limits_.records : limits_.records_without_replies;
}

model::RecurrentRoom Schedule::recurrent_room(const Usage& peak) const {
  if (!limits_.counts_records()) return {};
  std::set<const Chunk*> counted;
  Usage all;
  for (const Entry& entry : entries_) (all += clean_usage(entry, counted)) += own_usage(entry);
  // Replies keep their prompts' records alive from wave to wave.
  const int64_t of_prompts =
      std::max(peak.tokens, peak.replies == 0 ? 0 : std::min(all.tokens, record_limit()));
  return {.records = round_up_coarsely(of_prompts) + records_per_reply * peak.replies,
          .snapshots = std::min(limits_.snapshots,
                                1 + std::ssize(counted) + (peak.replies > 0 ? std::ssize(entries_) : 0)),
          .replies = peak.replies};
}

Usage Schedule::peak() const {
  Usage peak;
  int64_t all_replies = 0;
  int64_t all_slots = 0;
  for (size_t first = 0; first < entries_.size();) {
    // A prompt that takes most of the budget by itself still gets some room for its cells.
    std::set<const Chunk*> counted;
    const Usage clean = clean_usage(entries_[first], counted);
    const Room room{.slots = std::max(limits_.slots, clean.slots + limits_.slots / 4),
                    .rows = limits_.rows,
                    .records = std::max(record_limit(), clean.tokens + record_limit() / 4)};
    const auto [end, usage] = take_wave(first, room, true);
    peak.slots = std::max(peak.slots, usage.slots);
    peak.vectors = std::max(peak.vectors, usage.vectors);
    peak.tokens = std::max(peak.tokens, usage.tokens);
    all_replies += usage.replies;
    all_slots += usage.slots;
    first = end;
  }
  peak.replies = std::min(limits_.rows, all_replies);
  // The replies of several waves run side by side, and a new wave's prompts come in before the old ones have
  // gone.
  const int64_t with_overlap = all_replies == 0 ? peak.slots : all_slots * peak.replies / all_replies * 9 / 8;
  // Rounding lets later units of like size use the same memory.
  const int64_t wanted = round_up_coarsely(std::max(peak.slots, std::min(all_slots, with_overlap)));
  peak.slots = std::max(peak.slots, std::min(wanted, limits_.slots));
  peak.vectors = round_up_coarsely(peak.vectors + peak.replies);
  return peak;
}

}  // namespace patchsweep::engine
