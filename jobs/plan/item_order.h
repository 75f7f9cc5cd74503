#pragma once

#include "src/base/span.h"
#include "src/study/items/items.h"
#include "src/study/spec/job_spec.h"

namespace patchsweep::jobs {

// The order in which a job's items are worked on. Their rows are stored in the items' own order whatever this
// is.
//
// A table of notes usually varies fastest, which puts the questions about one note far apart. Here they
// become neighbours, so that one unit holds them all and reads the note once:
//
//   item    0     1     2     3     4     5
//           q1,a  q1,b  q1,c  q2,a  q2,b  q2,c
//   turn    0     2     4     1     3     5
//
// The scheduler's spans count turns where stored spans count items.
class ItemOrder {
 public:
  // The items' own order.
  explicit ItemOrder(const study::Items& items) : notes_(items.size()) {}

  // By the axis that puts the longest texts into the prompts, if those are long enough to be worth sharing.
  static ItemOrder by_long_texts(const study::Items& items, const study::JobSpec& spec);

  int64_t item_at(int64_t turn) const;
  int64_t turn_of(int64_t item) const;

  // So many turns in a row have the same note.
  int64_t turns_per_note() const { return slower_ * faster_; }

  SpanSet turns_of(const SpanSet& stored) const;

  // In the items' order, and joined where they touch.
  std::vector<Span> stored_spans_of(const Span& turns) const;

 private:
  // An item is (slower * notes + note) * faster + faster's index, and these are the three sizes.
  int64_t slower_ = 1;
  int64_t notes_;
  int64_t faster_ = 1;
};

}  // namespace patchsweep::jobs
