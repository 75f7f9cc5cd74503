#pragma once

#include <functional>

#include "jobs/plan/job.h"
#include "src/store/results.h"

namespace patchsweep::jobs {

// Makes each { best = ... } of a job from the finished jobs that it names.
std::vector<store::ChoiceRecord> choose_best(const Job& job, const FindJob& find_job,
                                             const measure::Vocabulary& vocabulary,
                                             const store::Results& results);

// A choice that results rest on stays, even if the job that it was made from has grown since. Returns the new
// choices that a saved one has overruled.
std::vector<store::ChoiceRecord> keep_saved_choices(std::vector<store::ChoiceRecord>& choices,
                                                    const store::JobRecord& saved);

// The choices that there will be, with made-up values: enough to check a job before any work is done.
std::vector<store::ChoiceRecord> foresee_best(const Job& job, const FindJob& find_job,
                                              const measure::Vocabulary& vocabulary);

}  // namespace patchsweep::jobs
