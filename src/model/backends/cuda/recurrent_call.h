#pragma once

#include "src/model/backend.h"

namespace patchsweep::model::cuda {

// As `Backend::recur`, in three launches, or four in a decode step.
template <class Operand>
Tensor recur(const Backend& backend, const RecurrentInputs& inputs);

}  // namespace patchsweep::model::cuda
