#pragma once

#include <CLI/CLI.hpp>

#include "src/cli/commands.h"
#include "src/counterfactual/request.h"

namespace patchsweep::cli {

// The command must have run's options already.
void add_counterfactual_options(CLI::App& command, counterfactual::Request& request);

ExitStatus counterfactual_command(counterfactual::Request request, RunOptions options);

}  // namespace patchsweep::cli
