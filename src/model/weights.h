#pragma once

#include "src/arch/weight_layout.h"
#include "src/model/tensor.h"

namespace patchsweep {

using Weights = ModelWeights<Tensor>;

// Gives a block's numbers as [rows, columns] on the CPU, in any float type.
using BlockReader = std::function<Tensor(const StoredBlock&)>;

// Reads one block at a time, so loading takes little more memory than the weights themselves.
Weights load_weights(const ModelWeights<WeightSource>& layout, const BlockReader& read,
                     const at::TensorOptions& options);

}  // namespace patchsweep
