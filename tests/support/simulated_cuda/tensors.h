#pragma once

#include <ATen/core/Tensor.h>

namespace patchsweep::simulated {

// The same memory as a CPU tensor. Like a kernel's pointer, it does not keep that memory alive.
at::Tensor on_host(const at::Tensor& tensor);

}  // namespace patchsweep::simulated
