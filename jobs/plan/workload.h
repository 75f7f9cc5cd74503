#pragma once

#include "jobs/plan/growth.h"
#include "jobs/plan/survey.h"
#include "src/store/results.h"

namespace patchsweep {

// A study's jobs, checked as far as they can be before any work, in the study's order.
class Workload {
 public:
  struct Entry {
    std::unique_ptr<Job> job;
    Survey survey;
    bool is_ready = false;     // all that it takes from other jobs is in place
    bool awaits_rows = false;  // its items are another job's rows, so not even their number is known
    SpanSet saved_spans;       // these two count what a growth carries over
    int64_t saved_rows = 0;
    std::unique_ptr<Growth> growth;  // until the saved rows have been moved
  };

  // `saved` may be null. Throws if a job differs from the one whose results it holds, other than by having
  // grown.
  Workload(const Study& study, const StudyModels& models, const BatchBudget& budget, const Results* saved);

  const Study& study() const { return study_; }
  const BatchBudget& budget() const { return budget_; }
  std::vector<Entry>& entries() { return entries_; }
  const std::vector<Entry>& entries() const { return entries_; }
  size_t index_of(const std::string& job) const;

  // Once the jobs that it depends on are complete in `results`, which may be null if there are none.
  void make_ready(size_t index, const Results* results);

 private:
  std::unique_ptr<Job> bind(const JobSpec& spec, const Results* results, const JobRecord* record);
  std::vector<ChoiceRecord> choose(const Job& job, const Results& results, const JobRecord* record) const;
  Table rows_of(const std::string& source, const Results* results) const;
  void check_ahead(Entry& entry) const;
  void check_columns(const AnalysisSpec& analysis) const;
  const Job& job_named(const std::string& name) const { return *entries_[index_of(name)].job; }

  const Study& study_;
  const StudyModels& models_;
  const JobModel& model_;
  TableContext tables_;
  BatchBudget budget_;
  std::vector<Entry> entries_;
};

}  // namespace patchsweep
