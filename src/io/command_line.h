#pragma once

#include <CLI/CLI.hpp>

#include "src/base/error.h"

namespace patchsweep::io {

// Unset if the program should go on. Otherwise the help or the error has been printed, unless `quiet`.
inline std::optional<ExitStatus> parse_command_line(CLI::App& app, int count, char** arguments,
                                                    bool quiet = false) {
  app.set_version_flag("--version", app.get_name() + " " PATCHSWEEP_VERSION);
  app.require_subcommand(0, 1);
  try {
    app.parse(count, arguments);
    if (app.get_subcommands().empty()) throw CLI::RequiredError("A command");
    return std::nullopt;
  } catch (const CLI::ParseError& error) {
    // Under mpirun, a rank that failed first would end the job before the one that prints had done so.
    return quiet || app.exit(error) == 0 ? ExitStatus::finished : ExitStatus::bad_input;
  }
}

}  // namespace patchsweep::io
