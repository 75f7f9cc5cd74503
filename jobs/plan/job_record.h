#pragma once

#include "jobs/plan/job.h"

namespace patchsweep {

JobRecord record_of(const Job& job);

// The job's variables, to be saved with its first results.
std::vector<Block> axis_blocks_of(const Job& job);

// The parts of the job that differ from `saved`. Throws if one of them cannot have merely grown.
std::vector<std::string> changes_since(const Job& job, const JobRecord& saved);

// `loss` says what the change would lose, or is empty.
[[noreturn]] void refuse_change(const Job& job, const std::vector<std::string>& changed,
                                const std::string& loss);

}  // namespace patchsweep
