#include "src/engine/limits.h"

#include <algorithm>

namespace patchsweep::engine {

Limits limits_of(const BatchBudget& budget, const arch::Footprint& footprint) {
  // A CPU is no faster with more than these, and the tensors would outgrow its caches.
  const int64_t useful_tokens = footprint.is_gpu ? 32768 : 576;
  const int64_t useful_logit_rows = footprint.is_gpu ? 1024 : 128;
  const auto fitting = [](int64_t bytes, int64_t each, int64_t most) {
    return std::clamp<int64_t>(bytes / each, 1, most);
  };

  Limits limits{.rows = budget.samples, .wave_tokens = budget.tokens};
  limits.pass_tokens =
      fitting(budget.bytes / 4, footprint.work_per_token, std::min(budget.tokens, useful_tokens));
  limits.logit_rows = fitting(budget.bytes / 8, footprint.logits_per_row, useful_logit_rows);
  // A patched token resumes from two vectors.
  limits.vectors = fitting(budget.bytes / 8, footprint.per_vector, 2 * budget.tokens);
  int64_t left = budget.bytes - limits.pass_tokens * footprint.work_per_token -
                 limits.logit_rows * footprint.logits_per_row - limits.vectors * footprint.per_vector;
  if (footprint.per_state > 0) {
    constexpr int64_t useful_snapshots = 64;
    constexpr int64_t most_records = int64_t{1} << 30;
    const int64_t per_reply = footprint.per_state + records_per_reply * footprint.per_record;
    limits.rows = fitting(left * 4 / 10, per_reply, limits.rows);
    limits.snapshots = fitting(left / 10, footprint.per_state, useful_snapshots);
    limits.records = fitting(left * 3 / 10, footprint.per_record, most_records);
    limits.records_without_replies = fitting(left * 7 / 10, footprint.per_record, most_records);
    left /= 5;
  }
  // A slot's number has 32 bits.
  limits.slots = fitting(left, footprint.keys_per_token, int64_t{1} << 30);
  return limits;
}

}  // namespace patchsweep::engine
