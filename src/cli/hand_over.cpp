#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "cluster/mpi/world.h"
#include "cluster/signals.h"
#include "src/cli/commands.h"
#include "src/io/files.h"

namespace patchsweep::cli {

ExitStatus hand_over_to_analysis(char** arguments) {
  cluster::release_stop_signals();  // a program that is started inherits the signals that are held
  if (cluster::announced_rank() != 0) return ExitStatus::finished;
  std::string program = io::program_folder() / "patchsweep-analyze";
  arguments[0] = program.data();
  ::execv(program.c_str(), arguments);
  throw Error("cannot start {}: {}; install the programs again", program, std::strerror(errno));
}

}  // namespace patchsweep::cli
