#pragma once

#include <ATen/core/Tensor.h>

#include "src/core/dtype.h"

namespace patchsweep::model {

using at::Tensor;

inline at::ScalarType scalar_type_of(Dtype dtype) {
  return dtype == Dtype::float32 ? at::kFloat : at::kBFloat16;
}

inline Tensor first_rows(const Tensor& x, int64_t count) { return x.narrow(0, 0, count); }

}  // namespace patchsweep::model
