#include "cluster/gpu.h"

namespace patchsweep::cluster {
namespace {

constexpr const char* obstacle = "this build has no CUDA; make one with './run build --cuda'";

}  // namespace

GpuSearch find_gpus() { return {.obstacle = obstacle}; }
void bind_gpu(int) { throw Error(obstacle); }
std::unique_ptr<Group> make_nccl_group(std::unique_ptr<Group>) { throw Error(obstacle); }
void sum_zeros_on_gpu(Group&, int64_t, int) { throw Error(obstacle); }
std::map<std::string, std::string> gpu_library_versions() { return {}; }

}  // namespace patchsweep::cluster
