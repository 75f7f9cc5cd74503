#include "src/cli/seat.h"

#include <unistd.h>

#include <algorithm>

#include "cluster/gpu.h"
#include "src/base/log.h"
#include "src/base/strings.h"
#include "src/model/device.h"
#include "src/store/hdf5/result_file.h"

namespace patchsweep {
namespace {

// `searches` are what each rank found. A driver that cannot be used is an error even under `auto`, since the
// run would otherwise spend a GPU allocation on its CPUs.
bool uses_gpus(const std::vector<GpuSearch>& searches, const std::vector<RankInfo>& ranks,
               const std::string& device) {
  const auto has_gpu = [](const GpuSearch& search) { return !search.found.empty(); };
  const auto without = std::ranges::find_if_not(searches, has_gpu);
  if (without == searches.end()) return true;
  const auto faulty = std::ranges::find_if(searches, &GpuSearch::is_driver_at_fault);
  if (device != "cuda" && faulty == searches.end() && std::ranges::none_of(searches, has_gpu)) return false;
  const auto blamed = faulty == searches.end() ? without : faulty;
  throw InputError("a rank on {} has no GPU: {}, or use --device cpu", ranks[blamed - searches.begin()].host,
                   blamed->obstacle);
}

// How many ranks use this rank's GPU. Throws if two ranks of a group share one, which NCCL refuses unless it
// is told to allow that, or that they are on different hosts.
int64_t users_of_gpu(const std::vector<RankInfo>& ranks, const std::vector<int>& chosen,
                     const RankGroups& groups, int own) {
  const auto gpu_of = [&](int rank) { return ranks[rank].host + "/" + ranks[rank].gpus[chosen[rank]]; };
  const bool may_share =
      environment_variable("NCCL_MULTI_RANK_GPU_ENABLE") || environment_variable("NCCL_HOSTID");
  int64_t users = 0;
  for (const std::vector<int>& group : groups) {
    std::set<std::string> taken;
    for (const int rank : group) {
      users += gpu_of(rank) == gpu_of(own) ? 1 : 0;
      if (taken.insert(gpu_of(rank)).second || may_share) continue;
      throw InputError(
          "two ranks of a group would share a GPU on {}; start one rank for each GPU, or lower --tp",
          ranks[rank].host);
    }
  }
  return users;
}

void warn_of_idle_cores(const std::vector<RankInfo>& ranks, const std::vector<int>& threads) {
  int used = 0;
  for (size_t rank = 0; rank < ranks.size(); ++rank)
    used += ranks[rank].host == ranks[0].host ? threads[rank] : 0;
  if (2 * used <= ranks[0].host_cpus) {
    log_warning("the ranks on {} use {} of its {} cores; start mpirun with --bind-to none", ranks[0].host,
                used, ranks[0].host_cpus);
  }
}

}  // namespace

Hardware Seating::hardware() const {
  return {.is_gpu = seats[0].gpu.has_value(),
          .memory_bytes = std::ranges::min(seats, {}, &Seat::memory_bytes).memory_bytes,
          .tp = group->size(),
          .has_bfloat16 = std::ranges::all_of(seats, &Seat::has_bfloat16)};
}

Seating take_seats(const World& world, const DeviceOptions& options) {
  const GpuSearch gpus = options.device == "cpu" ? GpuSearch() : find_gpus();
  RankInfo own = describe_this_rank();
  for (const Gpu& gpu : gpus.found) own.gpus.push_back(gpu.id);
  const std::vector<RankInfo> ranks = gather(world, own);
  Seating seating{.groups = form_groups(ranks, options.tp)};
  const std::vector<int> threads = share_cores(ranks);

  Seat seat{.host = own.host,
            .threads = options.threads.value_or(threads[world.rank()]),
            .device = describe_cpu(),
            .memory_bytes = host_memory_bytes()};
  if (uses_gpus(gather(world, gpus), ranks, options.device)) {
    const std::vector<int> chosen = share_gpus(ranks);
    const int64_t users = users_of_gpu(ranks, chosen, seating.groups, world.rank());
    seat.gpu = chosen[world.rank()];
    seat.device = gpus.found[*seat.gpu].name;
    seat.memory_bytes = gpus.found[*seat.gpu].memory_bytes / users;
    seat.has_bfloat16 = gpus.found[*seat.gpu].has_bfloat16;
    bind_gpu(*seat.gpu);
  } else if (world.rank() == 0) {
    if (!options.threads) warn_of_idle_cores(ranks, threads);
    if (options.device == "auto" && fs::exists("/dev/nvidiactl"))
      log_warning("{} has an NVIDIA driver, but the run uses the CPU: {}", own.host, gpus.obstacle);
  }
  use_threads(seat.threads);
  seating.seats = gather(world, seat);
  const auto members = std::ranges::find_if(seating.groups, [&](const std::vector<int>& group) {
    return std::ranges::count(group, world.rank()) > 0;
  });
  seating.group = make_mpi_group(*members);
  if (seat.gpu && options.tp > 1) seating.group = make_nccl_group(std::move(seating.group));
  return seating;
}

ExitStatus with_world(const std::function<ExitStatus(const World&)>& body) {
  const World world;
  log_as_rank(world.rank());
  bool is_shared = true;
  const ExitStatus status = report_errors([&] {
    try {
      return body(world);
    } catch (const InputError&) {
      if (world.rank() == 0) throw;
      return ExitStatus::finished;
    } catch (...) {
      is_shared = false;
      throw;
    }
  });
  if (!is_shared && world.size() > 1) World::abort(status);  // the others may be waiting for this rank
  return status;
}

int64_t host_memory_bytes() { return sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE); }

std::map<std::string, std::string> library_versions() {
  std::map<std::string, std::string> versions = gpu_library_versions();
  versions.insert({{"patchsweep", PATCHSWEEP_VERSION},
                   {"libtorch", libtorch_version()},
                   {"mpi", World::library_version()},
                   {"hdf5", hdf5_version()},
                   {"compiler", __VERSION__}});
  return versions;
}

}  // namespace patchsweep
