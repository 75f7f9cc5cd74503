#pragma once

#include "src/arch/weight_layout.h"
#include "src/model/tensor.h"

namespace patchsweep {

struct Weight {
  Tensor values;  // [outputs, inputs], or as the kernels have packed it; a vector is [outputs]
  int64_t outputs = 0;
};

using Weights = ModelWeights<Weight>;

// Gives a block's numbers as [rows, columns] on the CPU, in any float type.
using BlockReader = std::function<Tensor(const StoredBlock&)>;

class Kernels;

// Reads one block at a time, so loading takes little more memory than the weights themselves.
Weights load_weights(const ModelWeights<WeightSource>& layout, const BlockReader& read,
                     const at::TensorOptions& options, const Kernels& kernels);

}  // namespace patchsweep
