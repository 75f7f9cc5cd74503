#pragma once

#include <ATen/core/Tensor.h>

#include <vector>

#include "src/core/patch.h"

namespace patchsweep {

using at::Tensor;

inline at::ScalarType scalar_type_of(Dtype dtype) {
  return dtype == Dtype::float32 ? at::kFloat : at::kBFloat16;
}

Tensor to_tensor(const std::vector<int64_t>& numbers, at::Device device);
Tensor to_tensor(const std::vector<double>& numbers, at::Device device);

template <class Number>
std::vector<Number> to_vector(const Tensor& tensor) {
  const Tensor flat = tensor.to(at::kCPU, c10::CppTypeToScalarType<Number>::value).contiguous();
  return {flat.const_data_ptr<Number>(), flat.const_data_ptr<Number>() + flat.numel()};
}

}  // namespace patchsweep
