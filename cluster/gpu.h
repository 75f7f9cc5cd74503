#pragma once

#include <map>
#include <string>

#include "cluster/group.h"
#include "src/base/error.h"

// A program links one definition of these: cuda/gpu.cpp with cuda/nccl_group.cpp, cuda/absent.cpp, or the
// tests' simulated device.

namespace patchsweep::cluster {

struct Gpu {
  std::string id;  // the same in every process that sees it
  std::string name;
  int64_t memory_bytes = 0;  // all of it, since what is free differs from launch to launch
  bool has_bfloat16 = true;

  void serialize(auto& archive) { archive(id, name, memory_bytes, has_bfloat16); }
};

struct GpuSearch {
  std::vector<Gpu> found;
  std::string obstacle;             // why there are none, with the fix
  bool is_driver_at_fault = false;  // there is an NVIDIA driver, but this build cannot use it

  void serialize(auto& archive) { archive(found, obstacle, is_driver_at_fault); }
};

GpuSearch find_gpus();

// Makes one of those found the calling thread's.
void bind_gpu(int index);

// A group that sums on the calling thread's GPU. All ranks of `hosts` call this together.
std::unique_ptr<Group> make_nccl_group(std::unique_ptr<Group> hosts);

// Sums `count` zeros in the group, `times` over, on the calling thread's GPU.
void sum_zeros_on_gpu(Group& group, int64_t count, int times);

std::map<std::string, std::string> gpu_library_versions();

}  // namespace patchsweep::cluster
