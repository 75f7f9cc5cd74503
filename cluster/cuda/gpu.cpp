#include "cluster/gpu.h"

#include <cuda_runtime_api.h>
#include <nccl.h>

namespace patchsweep::cluster {
namespace {

void check(cudaError_t code) {
  if (code != cudaSuccess) throw Error("CUDA failed: {}", cudaGetErrorString(code));
}

std::string cuda_version(int number) { return fmt::format("{}.{}", number / 1000, number % 1000 / 10); }

GpuSearch explain(cudaError_t code) {
  int driver = 0;  // it stays 0 where there is none
  cudaDriverGetVersion(&driver);
  if (driver > 0 && code == cudaErrorInsufficientDriver) {
    return {.obstacle = fmt::format(
                "the driver is for CUDA {}, and this build for CUDA {}; update the driver, or build with "
                "'./run build --cuda12'",
                cuda_version(driver), cuda_version(CUDART_VERSION)),
            .is_driver_at_fault = true};
  }
  return {.obstacle = fmt::format("CUDA says \"{}\"; this build needs a visible GPU and a driver for CUDA {}",
                                  cudaGetErrorString(code), cuda_version(CUDART_VERSION)),
          .is_driver_at_fault = driver > 0 && code != cudaErrorNoDevice && code != cudaErrorStubLibrary};
}

}  // namespace

GpuSearch find_gpus() {
  int count = 0;
  if (const cudaError_t code = cudaGetDeviceCount(&count); code != cudaSuccess) return explain(code);
  GpuSearch search;
  for (int index = 0; index < count; ++index) {
    cudaDeviceProp properties{};
    check(cudaGetDeviceProperties(&properties, index));
    search.found.push_back({.id = {properties.uuid.bytes, sizeof properties.uuid.bytes},
                            .name = properties.name,
                            .memory_bytes = static_cast<int64_t>(properties.totalGlobalMem),
                            .has_bfloat16 = properties.major >= 8});
    const bool is_dropped = CUDART_VERSION >= 13000 && 10 * properties.major + properties.minor < 75;
    if (is_dropped) {
      return {.obstacle = fmt::format("CUDA 13 has dropped the {}; build with './run build --cuda12'",
                                      properties.name),
              .is_driver_at_fault = true};
    }
  }
  return search;
}

void bind_gpu(int index) { check(cudaSetDevice(index)); }

void sum_zeros_on_gpu(Group& group, int64_t count, int times) {
  void* zeros = nullptr;
  check(cudaMalloc(&zeros, count * sizeof(float)));
  const std::unique_ptr<void, decltype(&cudaFree)> owner(zeros, cudaFree);
  check(cudaMemset(zeros, 0, count * sizeof(float)));
  for (int time = 0; time < times; ++time) group.sum(static_cast<float*>(zeros), count, nullptr);
  group.wait(nullptr);
}

std::map<std::string, std::string> gpu_library_versions() {
  int nccl = 0;
  ncclGetVersion(&nccl);
  return {{"cuda", cuda_version(CUDART_VERSION)},
          {"nccl", fmt::format("{}.{}.{}", nccl / 10000, nccl / 100 % 100, nccl % 100)}};
}

}  // namespace patchsweep::cluster
