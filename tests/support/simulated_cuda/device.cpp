#include "tests/support/simulated_cuda/device.h"

#include <c10/util/Exception.h>

#include "src/base/strings.h"

namespace patchsweep::simulated {

Device& device() {
  static Device the_device;
  return the_device;
}

Recording*& recording() {
  static Recording* current = nullptr;
  return current;
}

bool has_fault(const std::string& name) {
  static const std::string fault = environment_variable("PATCHSWEEP_SIMULATED_FAULT").value_or("");
  return fault == name;
}

void enqueue(std::function<void()> work, std::function<void()> count) {
  auto step = [work = std::move(work), count = std::move(count)] {
    constexpr int64_t launches_until_fault = 3000;
    ++device().counts.launches;
    if (device().counts.launches >= launches_until_fault && has_fault("ecc")) device().is_broken = true;
    TORCH_CHECK(!device().is_broken, "CUDA error: uncorrectable ECC error encountered");
    if (count && device().counts_attention) count();
    if (!device().only_counts) work();
  };
  if (recording() == nullptr) return step();
  recording()->steps.emplace_back(std::move(step));
}

void block(const char* why) {
  TORCH_CHECK(recording() == nullptr, "a capture may not wait for the device, as ", why, " does");
  ++device().counts.blocking_copies;
}

}  // namespace patchsweep::simulated
