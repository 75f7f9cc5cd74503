#pragma once

#include "jobs/plan/cell_planner.h"

namespace patchsweep {

JobShape shape_of(const JobSpec& spec, const JobModel& model);

// A job of a study, bound to its model and its items: it cuts its rows into units, and labels their results.
class Job {
 public:
  Job(const JobSpec& spec, const JobModel& model, const JobModel& runner, Items items, SourceAxes source_axes,
      int64_t seed, const BatchBudget& budget);
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;
  ~Job() = default;

  const JobSpec& spec() const { return setting_.spec; }
  const JobSetting& setting() const { return setting_; }
  const Items& items() const { return items_; }
  const JobKind& kind() const { return *kind_; }
  const CellPlanner& planner() const { return planner_; }
  const Load& capacity() const { return capacity_; }

  void take_from(const Results& results) { kind_->take_from(results); }
  void set_choices(std::vector<ChoiceRecord> choices);
  const std::vector<ChoiceRecord>& choices() const { return choices_; }

  // An item that cannot be planned is a unit of its own, and `slices` then throws its error.
  Span cut(const Span& gap);
  std::vector<Slice> slices(const Span& unit);
  void forget_plans_but(int64_t item);

  // The work in a unit, in the measure of `Load::count`.
  static int64_t work_of(const std::vector<Slice>& slices);

  // Makes later units small enough to hold half of this one. False if it is a single step already.
  bool shrink_below(const std::vector<Slice>& slices);

  Request request(const std::vector<Slice>& slices) const;
  Block block(const Span& unit, const std::vector<Slice>& slices, const Columns& outcomes) const;

 private:
  std::shared_ptr<const ItemPlan> plan(int64_t item);

  Items items_;
  SourceAxes source_axes_;
  JobSetting setting_;
  std::unique_ptr<JobKind> kind_;
  CellPlanner planner_;
  Load capacity_;
  int64_t cache_bytes_;
  std::vector<ChoiceRecord> choices_;
  std::map<int64_t, std::shared_ptr<const ItemPlan>> plans_;  // of the items of the unit cut last
};

}  // namespace patchsweep
