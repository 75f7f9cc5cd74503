#include "src/model/recurrence/ledger.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <ranges>

namespace patchsweep::model {
namespace {

// The earlier tokens that a convolution reads.
constexpr int32_t reach = arch::convolution_taps - 1;

// Replaying fewer tokens than this takes less time than writing a snapshot and reading it again.
constexpr int32_t tokens_worth_a_snapshot = 8;

// The rows that only pad a batch all write to this one.
constexpr int32_t spare_record = 0;

bool only_pads(const Sequence& sequence, Phase phase) {
  return phase == Phase::decode && sequence.own.slot == spare_slot;
}

int32_t first_new_slot(const Sequence& sequence) { return sequence.own.slot + sequence.own.length; }

std::vector<KvSpan> spans_before(const Sequence& sequence) {
  std::vector<KvSpan> spans = sequence.prefix;
  spans.push_back(sequence.own);
  return spans;
}

template <class Value>
auto entries_in(std::map<int32_t, Value>& by_slot, KvSpan slots) {
  return std::ranges::subrange(by_slot.lower_bound(slots.slot),
                               by_slot.lower_bound(slots.slot + slots.length));
}

template <class Value>
void erase_in(std::map<int32_t, Value>& by_slot, KvSpan slots) {
  const auto entries = entries_in(by_slot, slots);
  by_slot.erase(entries.begin(), entries.end());
}

template <class Value>
void copy_entries(std::map<int32_t, Value>& by_slot, const KvMove& move) {
  const auto entries = entries_in(by_slot, move.from);
  const std::vector<std::pair<int32_t, Value>> copied(entries.begin(), entries.end());
  erase_in(by_slot, {move.to, move.from.length});
  for (const auto& [slot, value] : copied) by_slot.emplace(slot - move.from.slot + move.to, value);
}

}  // namespace

RecurrentLedger::Numbers::Numbers(int64_t first, int64_t count)
    : free_(std::make_shared<std::vector<int32_t>>(count)) {
  std::iota(free_->rbegin(), free_->rend(), static_cast<int32_t>(first));
}

RecurrentLedger::Held RecurrentLedger::Numbers::take() {
  if (free_->empty()) throw Error("the recurrent layers have less memory than they were promised");
  const auto* const number = new int32_t(free_->back());
  free_->pop_back();
  return {number, [pool = free_](const int32_t* released) {
            pool->push_back(*released);
            delete released;
          }};
}

RecurrentLedger::RecurrentLedger(const RecurrentRoom& room)
    : records_(spare_record + 1, room.records),
      snapshots_(0, room.snapshots),
      reply_states_(room.snapshots, room.replies),
      last_uses_(room.snapshots) {}

void RecurrentLedger::move(std::span<const KvMove> moves) {
  for (const KvMove& move : moves) {
    copy_entries(record_at_, move);
    copy_entries(state_after_, move);
  }
}

void RecurrentLedger::forget(KvSpan slots) {
  erase_in(record_at_, slots);
  erase_in(state_after_, slots);
}

// Returns each row's record. A patched run writes only the layers from its first stage on, and those below
// must stay as the clean run left them.
std::vector<int32_t> RecurrentLedger::give_records(const Batch& batch, std::vector<KvMove>& copies) {
  std::vector<int32_t> of_rows;
  for (const Sequence& sequence : batch.sequences) {
    if (only_pads(sequence, batch.phase)) {
      of_rows.push_back(spare_record);
      continue;
    }
    erase_in(state_after_, {first_new_slot(sequence), sequence.size()});
    for (int32_t token = 0; token < sequence.size(); ++token) {
      Held& record = record_at_[first_new_slot(sequence) + token];
      if (record.use_count() != 1) {
        const Held shared = std::exchange(record, records_.take());
        if (shared && sequence.from) copies.push_back({{*shared, 1}, *record});
      }
      of_rows.push_back(*record);
    }
  }
  return of_rows;
}

RecurrentLedger::Path RecurrentLedger::path_through(std::span<const KvSpan> spans) const {
  Path path;
  int32_t still_read = reach;
  for (const KvSpan& span : std::views::reverse(spans)) {
    const auto after = state_after_.lower_bound(span.slot + span.length);
    const int32_t last_with_state = after == state_after_.begin() ? no_row : std::prev(after)->first;
    for (int32_t slot = span.slot + span.length - 1; slot >= span.slot && still_read > 0; --slot) {
      if (!path.state_slot && slot == last_with_state) path.state_slot = slot;
      if (path.state_slot) --still_read;
      path.slots.push_back(slot);
    }
  }
  // Before the text's start, the convolution reads zeros.
  path.slots.resize(path.slots.size() + still_read, no_row);
  std::ranges::reverse(path.slots);
  return path;
}

// A run along the path, which has no rows yet and keeps no state.
RecurrentRun RecurrentLedger::replay_of(const Path& path, Draft& draft) {
  RecurrentRun run{.first_record = static_cast<int32_t>(draft.records.size()) + reach,
                   .replayed = static_cast<int32_t>(path.slots.size()) - reach};
  for (const int32_t slot : path.slots)
    draft.records.push_back(slot == no_row ? no_row : *record_at_.at(slot));
  if (!path.state_slot) return run;
  const Held& state = state_after_.at(*path.state_slot);
  run.from_state = *state;
  if (is_snapshot(state)) last_uses_[*state] = passes_;
  return run;
}

RecurrentLedger::Held RecurrentLedger::take_snapshot() {
  if (snapshots_.free_count() == 0) {
    const auto oldest = std::ranges::min_element(last_uses_);
    if (oldest == last_uses_.end() || *oldest == passes_) return nullptr;
    const auto number = static_cast<int32_t>(oldest - last_uses_.begin());
    std::erase_if(state_after_, [&](const auto& entry) { return *entry.second == number; });
  }
  Held snapshot = snapshots_.take();
  last_uses_[*snapshot] = passes_;
  return snapshot;
}

// A run that resumes has no state for the layers below its first stage, so it leaves no snapshot.
void RecurrentLedger::plan_prefill(const Sequence& sequence, int32_t first_row, Draft& draft) {
  RecurrentRun run = replay_of(path_through(spans_before(sequence)), draft);
  run.first_row = first_row;
  run.rows = sequence.size();
  for (int32_t token = 0; token < run.rows; ++token)
    draft.records.push_back(*record_at_.at(first_new_slot(sequence) + token));
  if (!sequence.from && run.replayed + run.rows >= tokens_worth_a_snapshot) {
    if (const Held snapshot = take_snapshot()) {
      run.to_state = *snapshot;
      draft.new_states[first_new_slot(sequence) + run.rows - 1] = snapshot;
    }
  }
  draft.runs.push_back(run);
}

// Lets all the replies to a prompt share one replay of it.
void RecurrentLedger::snapshot_prompt(const Sequence& sequence, Draft& draft) {
  const Path path = path_through(sequence.prefix);
  if (std::ssize(path.slots) - reach < tokens_worth_a_snapshot) return;
  const bool is_fresh = path.state_slot && draft.new_states.contains(*path.state_slot);
  if (is_fresh) return;  // One preparation cannot wait for another.
  if (path.state_slot) last_uses_[*state_after_.at(*path.state_slot)] = passes_;
  const Held snapshot = take_snapshot();
  if (!snapshot) return;
  draft.preparations.push_back(replay_of(path, draft));
  draft.preparations.back().to_state = *snapshot;
  state_after_[path.slots.back()] = draft.new_states[path.slots.back()] = snapshot;
}

// Replies that have just parted share a state. Each copies it but the last, which goes on in its place.
void RecurrentLedger::plan_decode(const Sequence& sequence, int32_t row, Draft& draft) {
  const int32_t slot = first_new_slot(sequence);
  const auto before = sequence.own.length == 0 ? state_after_.end() : state_after_.find(slot - 1);
  const bool has_begun = before != state_after_.end() && !is_snapshot(before->second);
  if (!has_begun) snapshot_prompt(sequence, draft);
  RecurrentRun run = replay_of(path_through(spans_before(sequence)), draft);
  draft.records.push_back(*record_at_.at(slot));

  const Held state = has_begun && before->second.use_count() == 1 ? before->second : reply_states_.take();
  if (has_begun) {
    if (state != before->second)
      draft.preparations.push_back(
          {.from_state = run.from_state, .to_state = *state, .first_record = run.first_record});
    run.from_state = *state;
    state_after_.erase(before);
  }
  run.to_state = *state;
  run.first_row = row;
  run.rows = 1;
  draft.runs.push_back(run);
  draft.new_states[slot] = state;
  if (sequence.own.length >= reach) draft.in_use.push_back(record_at_.extract(slot - reach).mapped());
}

RecurrentPlan RecurrentLedger::plan(Batch& batch, std::vector<KvMove>& copies) {
  ++passes_;
  const std::vector<int32_t> row_records = give_records(batch, copies);
  Draft draft;
  int32_t row = 0;
  for (const Sequence& sequence : batch.sequences) {
    if (only_pads(sequence, batch.phase)) {
      draft.runs.push_back(replay_of(path_through({}), draft));
      draft.runs.back().first_row = row;
      draft.runs.back().rows = 1;
      draft.records.push_back(spare_record);
    } else if (batch.phase == Phase::decode) {
      plan_decode(sequence, row, draft);
    } else {
      plan_prefill(sequence, row, draft);
    }
    row += sequence.size();
  }
  state_after_.merge(draft.new_states);
  // A decode step's lists are padded, so that few shapes occur.
  if (batch.phase == Phase::decode) {
    draft.preparations.resize(draft.runs.size());
    draft.records.resize(std::bit_ceil(draft.records.size()));
  }
  return {batch.inputs.add(draft.preparations), batch.inputs.add(draft.runs), batch.inputs.add(draft.records),
          batch.inputs.add(row_records)};
}

}  // namespace patchsweep::model
