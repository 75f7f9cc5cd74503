#pragma once

#include "jobs/job.h"

namespace patchsweep {

JobRecord record_of(const Job& job);

// The job's variables, to be saved with its first results.
std::vector<Block> axis_blocks_of(const Job& job);

// Throws, saying what changed, unless `saved` describes the same job.
void check_unchanged(const Job& job, const JobRecord& saved);

}  // namespace patchsweep
