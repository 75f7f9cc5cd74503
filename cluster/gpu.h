#pragma once

#include <map>
#include <string>

#include "cluster/group.h"

// CMake picks cuda/ or no_cuda/ to define these.

namespace patchsweep {

struct Gpu {
  std::string id;  // the same in every process that sees it
  std::string name;
};

struct GpuSearch {
  std::vector<Gpu> found;
  std::string obstacle;  // why there are none, with the mend
};

GpuSearch find_gpus();

// Makes one of those found the calling thread's. Returns its free bytes.
int64_t bind_gpu(int index);

// A group that sums on the calling thread's GPU. All ranks of `hosts` call this together.
std::unique_ptr<Group> make_nccl_group(std::unique_ptr<Group> hosts);

// Sums `count` zeros in the group, `times` over, on the calling thread's GPU.
void sum_zeros_on_gpu(Group& group, int64_t count, int times);

std::map<std::string, std::string> gpu_library_versions();

}  // namespace patchsweep
