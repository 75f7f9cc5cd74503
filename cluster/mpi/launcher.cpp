#include "cluster/mpi/launcher.h"

#include <dlfcn.h>

#include <array>
#include <cstdint>
#include <vector>

#include "src/base/strings.h"

namespace patchsweep::cluster {
namespace {

// Open MPI loads PMIx, but conda-forge ships no headers for it. The PMIx standard fixes these definitions.
struct PmixProcess {
  std::array<char, 256> job{};
  uint32_t rank = 0;
};
constexpr uint16_t pmix_bool = 1;
constexpr const char* pmix_kill = "pmix.jctrl.kill";

template <class Function>
Function* loaded(const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_DEFAULT, name));
}

}  // namespace

void kill_other_ranks(int own, int ranks) {
  const auto create_info = loaded<void*(size_t)>("PMIx_Info_create");
  const auto load_info = loaded<int(void*, const char*, const void*, uint16_t)>("PMIx_Info_load");
  const auto control_job =
      loaded<int(const PmixProcess*, size_t, const void*, size_t, void**, size_t*)>("PMIx_Job_control");
  const std::optional<std::string> job = environment_variable("PMIX_NAMESPACE");
  if (create_info == nullptr || load_info == nullptr || control_job == nullptr || !job) return;

  std::vector<PmixProcess> others;
  for (int rank = 0; rank < ranks; ++rank) {
    if (rank == own) continue;
    PmixProcess& other = others.emplace_back(PmixProcess{.rank = static_cast<uint32_t>(rank)});
    job->copy(other.job.data(), other.job.size() - 1);
  }
  if (others.empty()) return;  // no target would mean every process of the launcher
  const bool yes = true;
  void* order = create_info(1);
  load_info(order, pmix_kill, &yes, pmix_bool);
  void* results = nullptr;
  size_t result_count = 0;
  control_job(others.data(), others.size(), order, 1, &results, &result_count);
}

}  // namespace patchsweep::cluster
