#include "src/cli/seat.h"

#include <unistd.h>

#include <algorithm>

#include "src/base/log.h"
#include "src/base/strings.h"
#include "src/base/wire.h"
#include "src/engine/device.h"
#include "src/store/result_file.h"

namespace patchsweep {
namespace {

template <class Value>
std::vector<Value> gather(const World& world, const Value& own) {
  std::vector<Value> all;
  for (std::string& bytes : world.gather(to_wire(own))) all.push_back(from_wire<Value>(std::move(bytes)));
  return all;
}

bool uses_gpus(const std::vector<RankInfo>& ranks, const std::string& device) {
  const auto without = std::ranges::find_if(ranks, [](const RankInfo& rank) { return rank.gpus.empty(); });
  if (without == ranks.end()) return true;
  if (device == "cuda")
    throw InputError("--device cuda: there is no GPU to use on {}; use --device cpu", without->host);
  if (std::ranges::any_of(ranks, [](const RankInfo& rank) { return !rank.gpus.empty(); })) {
    throw InputError(
        "some ranks see a GPU, but those on {} see none; leave that host out, or use --device cpu",
        without->host);
  }
  return false;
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
          .tp = group->size()};
}

Seating take_seats(const World& world, const DeviceOptions& options) {
  const RankInfo own = describe_this_rank();
  const std::vector<RankInfo> ranks = gather(world, own);
  Seating seating{.groups = form_groups(ranks, options.tp)};
  const bool on_gpus = uses_gpus(ranks, options.device);
  const std::vector<int> threads = share_cores(ranks);
  if (world.rank() == 0 && !on_gpus && !options.threads) warn_of_idle_cores(ranks, threads);

  const Seat seat{.host = own.host,
                  .threads = options.threads.value_or(threads[world.rank()]),
                  .device = describe_cpu(),
                  .memory_bytes = host_memory_bytes()};
  use_threads(seat.threads);
  seating.seats = gather(world, seat);
  const auto members = std::ranges::find_if(seating.groups, [&](const std::vector<int>& group) {
    return std::ranges::count(group, world.rank()) > 0;
  });
  seating.group = make_mpi_group(*members);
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
  return {{"patchsweep", PATCHSWEEP_VERSION},
          {"libtorch", libtorch_version()},
          {"mpi", World::library_version()},
          {"hdf5", hdf5_version()},
          {"compiler", __VERSION__}};
}

}  // namespace patchsweep
