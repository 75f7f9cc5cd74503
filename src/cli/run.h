#pragma once

#include <functional>

#include "src/cli/commands.h"

namespace patchsweep::cli {

using RunStudy = std::function<ExitStatus(const RunOptions&)>;

// Starts the ranks, and calls `script` on rank 0 alone. It may run several studies in turn, between which the
// workers wait with their model loaded. The devices and the time limits are those of `options`.
ExitStatus with_workers(const RunOptions& options, const std::function<ExitStatus(const RunStudy&)>& script);

}  // namespace patchsweep::cli
