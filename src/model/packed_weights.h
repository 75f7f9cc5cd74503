#pragma once

#include "src/model/backend.h"

namespace patchsweep::model {

// Loads quantised matrices as one, or as a stack of experts, without unpacking them. It gives nothing if they
// are not all quantised, or if no one format in memory suits them.
std::optional<Weight> load_packed(const arch::WeightSource& source, const arch::WeightStore& store,
                                  Dtype dtype, const Backend& backend);

}  // namespace patchsweep::model
