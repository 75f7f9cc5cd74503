#include "src/model/batch.h"

#include <algorithm>

namespace patchsweep::model {

namespace {

// The first stage whose branch is computed for the sequence.
int first_computed_stage(const Sequence& sequence) { return sequence.from ? sequence.from->stage + 1 : 0; }

template <class Hook>
void check_reached(const Hook& hook, const Sequence& sequence, int stage_count, const char* noun) {
  const int index = hook.position - sequence.first_position();
  const int first_stage =
      lies_within_branch(hook.at.point) ? first_computed_stage(sequence) : sequence.first_stage();
  const bool has_stage = hook.at.stage >= first_stage && hook.at.stage < stage_count;
  if (!has_stage || index < 0 || index >= sequence.size()) {
    throw Error("a {} at layer {} and position {} would never fire, since the forward pass does not reach it",
                noun, hook.at.stage / 2, hook.position);
  }
}

}  // namespace

Batch::Batch(std::vector<Sequence> given, int stage_count, Phase given_phase, int64_t padded_rows,
             std::span<const arch::HeadShard> own_heads)
    : phase(given_phase), sequences(std::move(given)), stages(stage_count) {
  for (const Sequence& sequence : sequences) {
    for (const Edit& edit : sequence.edits) check_reached(edit, sequence, stage_count, "patch");
    for (const Capture& capture : sequence.captures) check_reached(capture, sequence, stage_count, "capture");
  }
  while (std::ssize(sequences) < padded_rows) sequences.push_back({.own = {spare_slot, 0}, .tokens = {0}});
  std::ranges::stable_sort(sequences, {}, first_computed_stage);
  list_rows();
  list_hooks(choose_last_stage_rows(), own_heads);
}

void Batch::list_rows() {
  std::vector<int32_t> all_positions;
  std::vector<int32_t> all_slots;
  std::vector<RowCopy> streams;
  std::vector<RowCopy> branches;
  for (const Sequence& sequence : sequences) {
    const int first_position = sequence.first_position();
    for (int i = 0; i < sequence.size(); ++i) {
      const auto row = static_cast<int32_t>(all_positions.size());
      all_positions.push_back(first_position + i);
      all_slots.push_back(sequence.own.slot + sequence.own.length + i);
      if (sequence.from) {
        streams.push_back({sequence.from->streams[i], row});
        branches.push_back({sequence.from->branches[i], row});
      } else {
        ++embedded_rows;
      }
      tokens.push_back(sequence.tokens[i]);
    }
    for (int stage = sequence.first_stage(); stage < std::ssize(stages); ++stage) {
      stages[stage].rows += sequence.size();
      if (stage < first_computed_stage(sequence)) continue;
      stages[stage].computed_rows += sequence.size();
      ++stages[stage].computed_sequences;
    }
  }
  positions = inputs.add(all_positions);
  slots = inputs.add(all_slots);
  resumed_streams = inputs.add(streams);
  resumed_branches = inputs.add(branches);
}

// Gives each row's place in the last stage, or `no_row`.
std::vector<int32_t> Batch::choose_last_stage_rows() {
  std::vector<bool> is_kept(rows(), phase == Phase::decode);
  int first_row = 0;
  for (const Sequence& sequence : sequences) {
    for (const Capture& capture : sequence.captures) {
      if (capture.at.stage + 1 == std::ssize(stages))
        is_kept[first_row + capture.position - sequence.first_position()] = true;
    }
    first_row += sequence.size();
  }
  std::vector<int32_t> places(rows(), no_row);
  std::vector<RowCopy> kept;
  for (int32_t row = 0; row < rows(); ++row) {
    if (!is_kept[row]) continue;
    places[row] = static_cast<int32_t>(kept.size());
    kept.push_back({row, places[row]});
  }
  if (std::ssize(kept) < rows()) {
    Stage& last = stages.back();
    last.computed_rows = std::count(is_kept.begin(), is_kept.begin() + last.computed_rows, true);
    last.rows = std::ssize(kept);
    last_stage_rows = inputs.add(kept);
  }
  return places;
}

void Batch::list_hooks(const std::vector<int32_t>& row_in_last_stage,
                       std::span<const arch::HeadShard> own_heads) {
  std::map<std::pair<HookPoint, int>, std::vector<RowEdit>> edits;  // by hook point and round
  std::map<HookPoint, std::vector<RowCopy>> captures;
  std::map<HookPoint, std::vector<RowCopy>> gathered;
  int first_row = 0;
  for (const Sequence& sequence : sequences) {
    const int shift = first_row - sequence.first_position();
    const auto row_of = [&](const HookPoint& at, int position) -> int32_t {
      if (at.point == Point::head) {
        const arch::Range own = own_heads.empty() ? arch::Range() : own_heads[at.stage / 2].heads;
        const bool is_own = at.head >= own.begin && at.head < own.end();
        return is_own ? static_cast<int32_t>((position + shift) * own.size + at.head - own.begin) : no_row;
      }
      return at.stage + 1 == std::ssize(stages) ? row_in_last_stage[position + shift] : position + shift;
    };
    for (const auto& [at, position, vector, factors, reader, round] : sequence.edits) {
      // A row that the last stage drops is read by nothing. Another rank's head keeps an empty entry, so that
      // a step has one shape on all ranks, and they agree on when to capture it.
      if (const int32_t row = row_of(at, position); row != no_row || at.point == Point::head)
        edits[{{at.stage, at.point}, round}].push_back(
            {row, vector, factors.keep, factors.gain, factors.pull, reader});
    }
    for (const auto& [at, position, vector] : sequence.captures) {
      std::vector<RowCopy>& own = captures[{at.stage, at.point}];
      const int32_t place = at.point == Point::head ? static_cast<int32_t>(own.size()) : vector;
      own.push_back({row_of(at, position), place});
      if (at.point == Point::head) gathered[{at.stage, at.point}].push_back({place, vector});
    }
    first_row += sequence.size();
  }
  const auto add_list = [&](const HookPoint& at, auto& entries) {
    if (phase == Phase::decode && std::ssize(entries) < rows()) entries.resize(rows());
    inputs.add_to_shape(at.stage);
    inputs.add_to_shape(static_cast<int64_t>(at.point));
    return inputs.add(entries);
  };
  inputs.add_to_shape(std::ssize(edits));
  for (auto& [at_and_round, entries] : edits) {
    const HookPoint& at = at_and_round.first;
    hooks[at].edits.push_back(add_list(at, entries));
  }
  for (auto& [at, entries] : captures) hooks[at].captures = add_list(at, entries);
  for (auto& [at, entries] : gathered) hooks[at].gathered = add_list(at, entries);
}

VisibleKeys::VisibleKeys(std::span<const Sequence> sequences, int window) {
  for (const Sequence& sequence : sequences) {
    const int first_position = sequence.first_position();
    for (int i = 0; i < sequence.size(); ++i) {
      const int earliest = window == 0 ? 0 : first_position + i + 1 - window;
      int position = 0;
      const auto add_range = [&](int32_t slot, int32_t length) {
        const int skipped = std::max(0, earliest - position);
        if (skipped < length) ranges.push_back({slot, position, slot + skipped, slot + length});
        position += length;
      };
      for (const KvSpan& span : sequence.prefix) add_range(span.slot, span.length);
      add_range(sequence.own.slot, sequence.own.length + i + 1);
      offsets.push_back(static_cast<int32_t>(ranges.size()));
    }
  }
}

}  // namespace patchsweep::model
