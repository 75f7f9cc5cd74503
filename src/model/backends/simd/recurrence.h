#pragma once

#include "src/model/backend.h"

namespace patchsweep::model::simd {

// As `Backend::recur`, on all threads. A head's state is [strips, key, panel_width].
Tensor recur(const RecurrentInputs& inputs, float norm_epsilon);

}  // namespace patchsweep::model::simd
