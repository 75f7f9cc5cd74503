#pragma once

#include "src/engine/cost/work.h"

namespace patchsweep::engine {

struct MeasuredSpeed {
  Speed speed;
  double seconds = 0;       // of processor time, that the measuring took
  double wall_seconds = 0;  // which is more on a busy machine
};

// Times the real backend for a second or two, on random weights in the shapes of a part of the model. It goes
// by processor time, so the speed is that of cores with nothing else to do. Call `model::use_threads` first.
MeasuredSpeed measure_cpu_speed(const arch::Architecture& model, Dtype dtype, int threads);

// A usual CPU, with no measuring. It is good only for comparing one job with another.
Speed nominal_cpu_speed();

}  // namespace patchsweep::engine
