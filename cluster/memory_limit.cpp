#include "cluster/memory_limit.h"

#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <optional>
#include <vector>

#include "src/base/strings.h"

namespace patchsweep::cluster {
namespace {

// A limit may stand on the process's own control group or on any above it. In a container, only the topmost
// folder exists. A group without a limit says "max", or gives a huge number.
void add_group_limits(std::vector<int64_t>& limits, const fs::path& mount, fs::path group, const char* file) {
  while (true) {
    if (int64_t bytes = 0; std::ifstream(mount / group / file) >> bytes) limits.push_back(bytes);
    if (group.empty()) return;
    group = group.parent_path();
  }
}

// Each line is ID:CONTROLLERS:PATH. Version 2 of control groups lists no controllers.
void add_control_group_limits(std::vector<int64_t>& limits, const fs::path& root) {
  std::ifstream groups(root / "proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    const std::vector<std::string_view> fields = split(line, ':');
    if (fields.size() < 3) continue;
    const fs::path group = fs::path(line.substr(fields[0].size() + fields[1].size() + 2)).relative_path();
    if (fields[1].empty()) add_group_limits(limits, root / "sys/fs/cgroup", group, "memory.max");
    if (std::ranges::count(split(fields[1], ','), "memory") > 0)
      add_group_limits(limits, root / "sys/fs/cgroup/memory", group, "memory.limit_in_bytes");
  }
}

// Some sites enforce --mem by watching a job, with no control group. 0 means the whole node.
void add_slurm_limits(std::vector<int64_t>& limits) {
  constexpr int64_t largest = 1 << 28;
  const auto number = [](const char* name) {
    const int64_t value = parse_integer(environment_variable(name).value_or("")).value_or(0);
    return value > 0 && value < largest ? value : 0;
  };
  const int64_t for_cpus = number("SLURM_MEM_PER_CPU") * number("SLURM_CPUS_ON_NODE");
  for (const int64_t mebibytes : {number("SLURM_MEM_PER_NODE"), for_cpus})
    limits.push_back(std::min(mebibytes, largest) << 20);
}

}  // namespace

int64_t usable_memory_bytes(const fs::path& root) {
  std::vector<int64_t> limits{sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE)};
  add_control_group_limits(limits, root);
  add_slurm_limits(limits);
  std::erase_if(limits, [](int64_t bytes) { return bytes <= 0; });
  return std::ranges::min(limits);
}

}  // namespace patchsweep::cluster
