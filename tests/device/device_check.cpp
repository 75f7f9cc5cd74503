// The device checks of `patchsweep doctor`, without MPI: ranks are threads, one for each GPU and at least
// two.

#include "cluster/gpu.h"
#include "src/engine/device.h"
#include "src/engine/self_check.h"
#include "tests/support/thread_group.h"

namespace patchsweep {
namespace {

bool check(int ranks, int gpus) {
  fmt::print("{} of {}\n", gpus > 0 ? "NCCL group" : "CPU group", ranks);
  const auto results = on_threads(ranks, [&](ThreadGroup::Meeting& meeting, int rank) {
    use_threads(1);
    std::unique_ptr<Group> group = std::make_unique<ThreadGroup>(meeting, rank);
    if (gpus == 0) return check_against_cpu(std::nullopt, *group);
    bind_gpu(rank % gpus);
    group = make_nccl_group(std::move(group));
    // A group must work again after a unit has broken off.
    group->interrupt();
    group->start_over();
    return check_against_cpu(rank % gpus, *group);
  });
  for (const Agreement& agreement : results[0]) fmt::print("  {}\n", agreement.describe());
  return std::ranges::all_of(results,
                             [](const auto& own) { return std::ranges::all_of(own, &Agreement::passes); });
}

bool check_all() {
  const GpuSearch search = find_gpus();
  const auto gpus = static_cast<int>(search.found.size());
  fmt::print("libtorch {}\n", libtorch_version());
  for (const Gpu& gpu : search.found) fmt::print("{}\n", gpu.name);
  if (gpus == 0) fmt::print("no GPU is checked: {}\n", search.obstacle);
  if (!check(1, gpus)) return false;
  if (gpus == 1 && std::getenv("NCCL_MULTI_RANK_GPU_ENABLE") == nullptr) {
    fmt::print("two ranks on one GPU need NCCL 2.30 and NCCL_MULTI_RANK_GPU_ENABLE=1\n");
    return true;
  }
  return check(std::max(2, gpus), gpus);
}

}  // namespace
}  // namespace patchsweep

int main() {
  try {
    return patchsweep::check_all() ? 0 : 1;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
