#pragma once

#include "src/engine/engine.h"

namespace patchsweep::engine {

// Whether PATCHSWEEP_BACKEND is "reference".
bool asks_for_reference();

// Checks the device's fast backend against the reference, on two random layers of this rank's own shapes.
// Returns the options to load the model with, which name the reference if the check failed on any rank of the
// group or if PATCHSWEEP_BACKEND is "reference". All ranks of the group call this together.
model::ModelOptions choose_backend(const arch::Architecture& model, model::ModelOptions options,
                                   Collective& group);

}  // namespace patchsweep::engine
