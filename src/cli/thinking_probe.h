#pragma once

#include "src/cli/run.h"
#include "src/counterfactual/saved_audit.h"

namespace patchsweep::cli {

// The run was asked to stop before the probe was done.
struct ProbeStopped : std::exception {};

// Has the audit's model start its replies to a few of the cases, and looks for a thought in them. An audit
// that goes on keeps to what it found when it began.
bool is_seen_to_think(const counterfactual::Audit& audit, const std::vector<counterfactual::SavedJob>& saved,
                      const RunOptions& options, const RunStudy& run_study);

}  // namespace patchsweep::cli
