#include "src/cli/plan_machine.h"

#include "cluster/gpu.h"
#include "cluster/memory_limit.h"

namespace patchsweep::cli {

PlannedMachine foresee_machine(const DeviceOptions& device, const PlanOptions& plan) {
  PlannedMachine machine{.hardware = {.memory_bytes = cluster::usable_memory_bytes(), .tp = device.tp},
                         .ranks = plan.ranks.value_or(device.tp),
                         .cores = cluster::usable_cores()};
  if (machine.ranks % device.tp != 0)
    throw InputError("--ranks {} is no multiple of --tp {}; change either", machine.ranks, device.tp);
  machine.threads = device.threads.value_or(std::max(1, machine.cores / machine.ranks));
  if (device.device == "cpu") {
    if (plan.gpu) throw InputError("--gpu plans for GPUs, and --device cpu for none; remove one");
    return machine;
  }

  const bool is_described = plan.gpu || plan.gpu_gib;
  const std::vector<cluster::Gpu> own =
      is_described ? std::vector<cluster::Gpu>() : cluster::find_gpus().found;
  if (!is_described && own.empty() && device.device != "cuda") return machine;
  if (plan.gpu) machine.gpu = &engine::gpu_named(*plan.gpu);
  if (!own.empty()) machine.gpu = engine::recognize_gpu(own[0].name);
  machine.is_gpu_guessed = machine.gpu == nullptr;
  if (machine.is_gpu_guessed) machine.gpu = &engine::gpu_named("a100");

  jobs::Hardware& hardware = machine.hardware;
  hardware.is_gpu = true;
  const auto described_bytes = static_cast<int64_t>(plan.gpu_gib.value_or(machine.gpu->memory_gib) * 0x1p30);
  hardware.memory_bytes = own.empty() ? described_bytes : own[0].memory_bytes;
  hardware.has_bfloat16 = own.empty() ? machine.gpu->bfloat16_tflops > 0 : own[0].has_bfloat16;
  return machine;
}

}  // namespace patchsweep::cli
