#include "src/model/tensor.h"

#include <ATen/ops/tensor.h>

namespace patchsweep {

Tensor to_tensor(const std::vector<int64_t>& numbers, at::Device device) {
  return at::tensor(numbers, at::kLong).to(device);
}

Tensor to_tensor(const std::vector<double>& numbers, at::Device device) {
  return at::tensor(numbers, at::kDouble).to(device);
}

}  // namespace patchsweep
