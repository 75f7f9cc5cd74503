#pragma once

#include "src/engine/checks/agreement.h"

namespace patchsweep::engine {

// Runs small random models on this device's fast backend, split over the group, and whole on the CPU's
// reference backend in float32. Between them the models reach every kernel of every family. All ranks of the
// group call this together.
std::vector<Agreement> check_against_cpu(std::optional<int> gpu, Collective& group);

// Captures and destroys at least so many CUDA graphs. The error is the MiB that the GPU's memory has grown by
// since the first tenth of them. All ranks of the group call this together.
Agreement check_graph_memory(int gpu, Collective& group, int captures);

}  // namespace patchsweep::engine
