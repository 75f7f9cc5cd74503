#pragma once

#include "src/arch/weight_store.h"
#include "src/model/tensor.h"

namespace patchsweep::model {

struct Weight {
  // A matrix is [outputs, inputs], or as the backend has packed it. A vector is [outputs], and always
  // float32.
  Tensor values;
  int64_t outputs = 0;

  // The rest is set only for a quantised matrix, as packing.h describes it. Its `values` are then int32 words
  // of codes, with the first in the lowest bits. The next two are [outputs, groups], or as the backend has
  // packed them.
  std::optional<arch::PackedFormat> format;
  Tensor scales;
  Tensor offsets;
  Tensor levels;  // the format's, on the device

  // These two lists are defined if it keeps its inputs in an order of its own.
  Tensor input_order;   // the input at each place; one past the last input stands for a zero
  Tensor input_places;  // the place of each input

  // A stack has one more axis, in front, with a matrix or a vector for each expert.
  Weight of_expert(int64_t expert) const;

  // Both take [rows, inputs], and move the inputs into the matrix's order or back.
  Tensor in_own_order(const Tensor& x) const;
  Tensor in_plain_order(const Tensor& x) const;
};

using Weights = arch::ModelWeights<Weight>;

inline Weights::Affine of_expert(const Weights::Affine& stack, int64_t expert) {
  return {stack.weight.of_expert(expert), stack.bias.of_expert(expert)};
}

class Backend;

// Reads one block at a time, so loading takes little more memory than the weights themselves. In bfloat16
// every weight is rounded to that type. In float32 none is, but a CPU keeps a bfloat16 matrix as it is
// stored. A quantised matrix stays packed, if the backend can multiply by it so.
Weights load_weights(const arch::ModelWeights<arch::WeightSource>& layout, const arch::WeightStore& store,
                     Dtype dtype, const Backend& backend);

}  // namespace patchsweep::model
