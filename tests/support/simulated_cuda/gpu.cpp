// What the cluster code sees of the simulated device: eight GPUs of 80 GiB, whose sums go over MPI.

#include "cluster/gpu.h"

#include "src/model/backends/cuda/runtime.h"
#include "tests/support/simulated_cuda/device.h"

namespace patchsweep::cluster {

namespace {

class SimulatedGroup final : public Group {
 public:
  explicit SimulatedGroup(std::unique_ptr<Group> hosts)
      : Group(hosts->rank(), hosts->size()), hosts_(std::move(hosts)) {}

  void sum(float* numbers, int64_t count, DeviceStream stream) override {
    check_interrupt();
    if (stream != model::cuda::current_stream())
      throw Error("a sum on another stream would not wait for the model's kernels");
    simulated::enqueue([this, numbers, count] { hosts_->sum(numbers, count, nullptr); });
  }

  void interrupt() override {
    Group::interrupt();
    hosts_->interrupt();
  }

  void start_over() override {
    Group::start_over();
    hosts_->start_over();
  }

 private:
  std::unique_ptr<Group> hosts_;
};

}  // namespace

GpuSearch find_gpus() {
  if (simulated::has_fault("old-driver"))
    return {.obstacle = "the driver is too old", .is_driver_at_fault = true};
  GpuSearch search;
  for (int index = 0; index < 8; ++index) {
    search.found.push_back({.id = std::to_string(index),
                            .name = "simulated GPU",
                            .memory_bytes = int64_t{80} << 30,
                            .has_bfloat16 = model::cuda::has_bfloat16(index)});
  }
  return search;
}

void bind_gpu(int) {}

std::unique_ptr<Group> make_nccl_group(std::unique_ptr<Group> hosts) {
  return std::make_unique<SimulatedGroup>(std::move(hosts));
}

void sum_zeros_on_gpu(Group& group, int64_t count, int times) {
  std::vector<float> zeros(count);
  for (int time = 0; time < times; ++time) group.sum(zeros.data(), count, model::cuda::current_stream());
}

std::map<std::string, std::string> gpu_library_versions() { return {{"cuda", "simulated"}}; }

}  // namespace patchsweep::cluster
