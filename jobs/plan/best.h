#pragma once

#include <functional>

#include "jobs/plan/job.h"
#include "src/store/results.h"

namespace patchsweep {

using FindJob = std::function<const Job&(const std::string& name)>;

// Makes each { best = ... } of a job from the finished jobs that it names.
std::vector<ChoiceRecord> choose_best(const Job& job, const FindJob& find_job, const Vocabulary& vocabulary,
                                      const Results& results);

// The choices that there will be, with made-up values: enough to check a job before any work is done.
std::vector<ChoiceRecord> foresee_best(const Job& job, const FindJob& find_job, const Vocabulary& vocabulary);

}  // namespace patchsweep
