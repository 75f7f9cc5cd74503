#pragma once

#include <functional>

#include "src/model/tensor.h"

namespace patchsweep {

// Work on a device that reads the same tensors each time, and waits for nothing on the host.
using Step = std::function<Tensor()>;

// Returns a step that replays this one as a CUDA graph, with one launch in place of thousands. It returns the
// same tensor each time. `step` may also be run once before it is recorded.
Step record_on_gpu(Step step);

}  // namespace patchsweep
