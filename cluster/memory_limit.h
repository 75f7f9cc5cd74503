#pragma once

#include <cstdint>

#include "src/base/paths.h"

namespace patchsweep::cluster {

// The memory that this process and its neighbours may use: the host's, or less under a limit of Slurm's or of
// a container's. `root` is where /proc and /sys are found.
int64_t usable_memory_bytes(const fs::path& root = "/");

}  // namespace patchsweep::cluster
