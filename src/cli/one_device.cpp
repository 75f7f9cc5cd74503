#include "src/cli/one_device.h"

#include "cluster/gpu.h"
#include "cluster/memory_limit.h"
#include "src/model/device.h"

namespace patchsweep::cli {

jobs::Hardware take_device(const DeviceOptions& options) {
  model::use_threads(options.threads.value_or(cluster::usable_cores()));
  const cluster::GpuSearch gpus = options.device == "cpu" ? cluster::GpuSearch() : cluster::find_gpus();
  if (gpus.found.empty()) {
    if (options.device == "cuda" || gpus.is_driver_at_fault)
      throw InputError("there is no GPU: {}, or use --device cpu", gpus.obstacle);
    return {.memory_bytes = cluster::usable_memory_bytes()};
  }
  cluster::bind_gpu(0);
  return {
      .is_gpu = true, .memory_bytes = gpus.found[0].memory_bytes, .has_bfloat16 = gpus.found[0].has_bfloat16};
}

}  // namespace patchsweep::cli
