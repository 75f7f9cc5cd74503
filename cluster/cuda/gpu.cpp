#include "cluster/gpu.h"

#include <cuda_runtime_api.h>
#include <nccl.h>

namespace patchsweep {
namespace {

void check(cudaError_t code) {
  if (code != cudaSuccess) throw Error("CUDA failed: {}", cudaGetErrorString(code));
}

std::string cuda_version(int number) { return fmt::format("{}.{}", number / 1000, number % 1000 / 10); }

}  // namespace

GpuSearch find_gpus() {
  int count = 0;
  if (const cudaError_t code = cudaGetDeviceCount(&count); code != cudaSuccess) {
    return {.obstacle =
                fmt::format("CUDA says \"{}\"; this build needs a visible GPU and a driver for CUDA {}",
                            cudaGetErrorString(code), cuda_version(CUDART_VERSION))};
  }
  GpuSearch search;
  for (int index = 0; index < count; ++index) {
    cudaDeviceProp properties{};
    check(cudaGetDeviceProperties(&properties, index));
    search.found.push_back(
        {.id = {properties.uuid.bytes, sizeof properties.uuid.bytes}, .name = properties.name});
  }
  return search;
}

int64_t bind_gpu(int index) {
  size_t free = 0;
  size_t total = 0;
  check(cudaSetDevice(index));
  check(cudaMemGetInfo(&free, &total));
  return static_cast<int64_t>(free);
}

void sum_zeros_on_gpu(Group& group, int64_t count, int times) {
  void* zeros = nullptr;
  check(cudaMalloc(&zeros, count * sizeof(float)));
  const std::unique_ptr<void, decltype(&cudaFree)> owner(zeros, cudaFree);
  check(cudaMemset(zeros, 0, count * sizeof(float)));
  for (int time = 0; time < times; ++time) group.sum(zeros, count, Dtype::float32);
  group.wait();
}

std::map<std::string, std::string> gpu_library_versions() {
  int nccl = 0;
  ncclGetVersion(&nccl);
  return {{"cuda", cuda_version(CUDART_VERSION)},
          {"nccl", fmt::format("{}.{}.{}", nccl / 10000, nccl / 100 % 100, nccl % 100)}};
}

}  // namespace patchsweep
