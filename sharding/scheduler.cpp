#include "sharding/scheduler.h"

namespace patchsweep::sharding {

void Scheduler::open(size_t job, int64_t items, SpanSet done) {
  jobs_[job] = {.whole = {{0, 0}, {items, 0}}, .done = done, .taken = std::move(done)};
}

std::optional<Span> Scheduler::next_span(size_t job, Backlog& backlog) const {
  if (!backlog.returned.empty()) {
    Span& returned = backlog.returned.front();
    const Span span = hooks_.cut(job, returned);
    returned.begin = span.end;
    if (returned.begin == returned.end) backlog.returned.pop_front();
    return span;
  }
  const std::optional<Span> gap = backlog.taken.first_gap(backlog.whole);
  if (!gap) return std::nullopt;
  const Span span = hooks_.cut(job, *gap);
  backlog.taken.add(span);
  return span;
}

std::optional<Unit> Scheduler::lease(int group) {
  if (suspect_is_running_) return std::nullopt;
  for (auto& [job, backlog] : jobs_) {
    while (const std::optional<Span> span = next_span(job, backlog)) {
      const Unit unit{job, *span};
      if (!hooks_.is_suspect(unit)) return leases_[group] = unit;
      suspects_.push_back(unit);
    }
  }
  if (suspects_.empty() || !leases_.empty()) return std::nullopt;
  suspect_is_running_ = true;
  leases_[group] = suspects_.front();
  suspects_.pop_front();
  return leases_[group];
}

Unit Scheduler::release(int group) {
  const Unit unit = leases_.at(group);
  leases_.erase(group);
  suspect_is_running_ = false;
  return unit;
}

void Scheduler::complete(int group) {
  const Unit unit = release(group);
  jobs_.at(unit.job).done.add(unit.span);
  jobs_.at(unit.job).failures.erase(unit.span.begin);
}

void Scheduler::give_back(int group) {
  const Unit unit = release(group);
  jobs_.at(unit.job).returned.push_back(unit.span);
}

void Scheduler::set_aside(int group) { release(group); }

bool Scheduler::retry(int group) {
  const Unit unit = release(group);
  Backlog& backlog = jobs_.at(unit.job);
  if (++backlog.failures[unit.span.begin] >= most_attempts) return false;
  backlog.returned.push_back(unit.span);
  return true;
}

bool Scheduler::is_complete(size_t job) const {
  const auto found = jobs_.find(job);
  return found != jobs_.end() && !found->second.done.first_gap(found->second.whole);
}

}  // namespace patchsweep::sharding
