#pragma once

#include "analysis/kinds/analysis.h"
#include "src/study/items/items.h"

// Holds what an analysis needs against the jobs that it names. None of this needs results.

namespace patchsweep::analysis {

// `kinds` has the kind of each job, by its name.
void check_jobs(const Analysis& analysis, const std::map<std::string, std::string>& kinds);
void check_job_kind(const Analysis& analysis, const std::string& job, const std::string& kind);

void check_job_columns(const Analysis& analysis, const std::string& job, const store::JobShape& shape,
                       const std::vector<study::Axis>& axes);

}  // namespace patchsweep::analysis
