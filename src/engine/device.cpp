#include "src/engine/device.h"

#include <ATen/Parallel.h>
#include <ATen/Version.h>
#include <ATen/detail/CUDAHooksInterface.h>
#include <malloc.h>
#include <torch/version.h>

namespace patchsweep {

void use_threads(int threads) {
  at::set_num_threads(threads);
#ifdef __GLIBC__
  // Otherwise every large tensor is mapped anew, and the kernel zeroes its pages again in each layer.
  constexpr int largest_from_heap = 32 << 20;
  mallopt(M_MMAP_THRESHOLD, largest_from_heap);
  mallopt(M_TRIM_THRESHOLD, 8 * largest_from_heap);
#endif
}

std::string describe_cpu() { return "cpu (" + at::get_cpu_capability() + ")"; }

std::string libtorch_version() {
  return at::detail::getCUDAHooks().hasCUDART() ? TORCH_VERSION " for CUDA" : TORCH_VERSION;
}

}  // namespace patchsweep
