#pragma once

#include "src/engine/cost/work.h"
#include "src/engine/engine.h"

namespace patchsweep::engine {

// What an engine has asked of its model.
struct Demand {
  Work reading;            // prompts, patched runs and scores
  Work writing;            // replies
  double tokens_read = 0;  // one that joins part-way up the model counts as a whole one
  double tokens_written = 0;

  void add(const Demand& other, double times = 1);
  double seconds_at(const Speed& speed) const {
    return speed.seconds_for(reading) + speed.seconds_for(writing);
  }
};

// The real engine on a model with no weights, which adds to `demand` and computes nothing. So it shares,
// resumes and batches exactly as a run does. Its results mean nothing, and no two samples draw the same
// token.
Engine make_dry_engine(const arch::Architecture& model, const arch::Footprint& footprint, Demand& demand);

}  // namespace patchsweep::engine
