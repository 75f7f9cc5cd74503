#pragma once

#include <deque>
#include <functional>
#include <map>
#include <optional>

#include "src/base/span.h"

namespace patchsweep::sharding {

struct Unit {
  size_t job = 0;
  Span span;

  bool operator==(const Unit&) const = default;
};

// Leases units to groups of ranks as they come free, one each, and takes back those that fail.
class Scheduler {
 public:
  static constexpr int most_attempts = 3;

  struct Hooks {
    // The unit that starts a job's gap.
    std::function<Span(size_t job, const Span& gap)> cut;
    // A unit that may have crashed earlier launches waits until all else is done, and then runs alone.
    std::function<bool(const Unit&)> is_suspect = [](const Unit&) { return false; };
  };

  explicit Scheduler(Hooks hooks) : hooks_(std::move(hooks)) {}

  // Jobs with lower numbers go first.
  void open(size_t job, int64_t items, SpanSet done);

  std::optional<Unit> lease(int group);

  // Each of these ends the group's lease.
  void complete(int group);
  void give_back(int group);  // it is cut anew, and no attempt is counted
  void set_aside(int group);
  bool retry(int group);  // false if that was the last attempt, and the unit is set aside

  bool is_complete(size_t job) const;

 private:
  struct Backlog {
    Span whole;
    SpanSet done;
    SpanSet taken;  // done, leased, returned, waiting as a suspect, or set aside
    std::deque<Span> returned;
    std::map<RowAddress, int> failures;
  };

  std::optional<Span> next_span(size_t job, Backlog& backlog) const;
  Unit release(int group);

  Hooks hooks_;
  std::map<size_t, Backlog> jobs_;
  std::map<int, Unit> leases_;
  std::deque<Unit> suspects_;
  bool suspect_is_running_ = false;
};

}  // namespace patchsweep::sharding
