#include <algorithm>

#include "cluster/gpu.h"
#include "src/base/strings.h"
#include "src/cli/ranks.h"
#include "src/engine/checks/doctor.h"

namespace patchsweep::cli {
namespace {

void print_layout(const cluster::World& world, const RankLayout& layout) {
  for (const auto& [name, version] : library_versions()) fmt::print("{:<11} {}\n", name, version);
  fmt::print("\n{} in {}. A lost rank {}\n", format_count(world.size(), "rank"),
             format_count(std::ssize(layout.groups), "group"),
             world.survives_failures() ? "outside group 0 costs only its group"
                                       : "ends the launch, and the same command resumes");
  for (size_t group = 0; group < layout.groups.size(); ++group) {
    for (const int rank : layout.groups[group]) {
      const RankResources& own_resources = layout.resources[rank];
      fmt::print("  rank {}, group {}: {}, {}{}, {}, {}\n", rank, group, own_resources.host,
                 own_resources.gpu ? fmt::format("GPU {}, ", *own_resources.gpu) : "", own_resources.device,
                 format_bytes(own_resources.memory_bytes), format_count(own_resources.threads, "thread"));
    }
  }
  std::fflush(stdout);  // what follows may hang on a broken network
}

double seconds_per_sum(cluster::Group& group, bool on_gpu, int64_t count) {
  constexpr int times = 50;
  std::vector<float> zeros(count);
  const auto sum_all = [&] {
    if (on_gpu) cluster::sum_zeros_on_gpu(group, count, times);
    for (int time = 0; !on_gpu && time < times; ++time) group.sum(zeros.data(), count, nullptr);
  };
  sum_all();  // the first ones set up connections
  const Clock::time_point start = Clock::now();
  sum_all();
  return seconds_since(start) / times;
}

void time_sums(const cluster::World& world, cluster::Group& group, bool on_gpu) {
  for (const int64_t bytes : {16 << 10, 4 << 20}) {
    const double seconds =
        std::ranges::max(gather(world, seconds_per_sum(group, on_gpu, bytes / bytes_of(Dtype::float32))));
    if (world.rank() == 0)
      fmt::print("  a sum of {} takes {:.3f} ms in the slowest group\n", format_bytes(bytes), 1000 * seconds);
  }
}

// Prints rank 0's results, and the failures of all.
bool check_devices(const cluster::World& world, cluster::Group& group, std::optional<int> gpu) {
  if (world.rank() == 0) fmt::print("\nsmall random models beside one CPU rank in float32\n");
  std::string failures;
  constexpr int graph_captures = 500;
  std::vector<engine::Agreement> agreements = engine::check_against_cpu(gpu, group);
  if (gpu) agreements.push_back(engine::check_graph_memory(*gpu, group, graph_captures));
  for (const engine::Agreement& agreement : agreements) {
    if (world.rank() == 0) fmt::print("  {}\n", agreement.describe());
    if (!agreement.passes()) failures += fmt::format("\n  rank {}: {}", world.rank(), agreement.describe());
  }
  std::string all;
  for (const std::string& each : world.gather(failures)) all += each;
  if (world.rank() == 0)
    fmt::print("{}{}\n",
               all.empty() ? "all ranks agree with the CPU" : "do not trust results from these ranks:", all);
  return all.empty();
}

}  // namespace

ExitStatus doctor_command(const DeviceOptions& options) {
  return with_world([&](const cluster::World& world) {
    const RankLayout layout = lay_out_ranks(world, options);
    const std::optional<int> gpu = layout.resources[world.rank()].gpu;
    if (world.rank() == 0) print_layout(world, layout);
    if (options.tp > 1) {
      // A group must work again after a unit has broken off.
      layout.group->interrupt();
      layout.group->start_over();
      time_sums(world, *layout.group, gpu.has_value());
    }
    return check_devices(world, *layout.group, gpu) || world.rank() != 0 ? ExitStatus::finished
                                                                         : ExitStatus::failed;
  });
}

}  // namespace patchsweep::cli
