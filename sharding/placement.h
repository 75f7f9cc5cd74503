#pragma once

#include <string>
#include <vector>

namespace patchsweep::sharding {

// What a rank finds when it starts.
struct RankInfo {
  std::string host;
  std::vector<int> cpus;          // that it may run on
  int host_cpus = 0;              // that the job may use on its host
  std::vector<std::string> gpus;  // that it sees, each by an id that is unique on its host

  void serialize(auto& archive) { archive(host, cpus, host_cpus, gpus); }
};

using RankGroups = std::vector<std::vector<int>>;

// Groups of `size` ranks, within a host wherever its ranks fill one. Rank 0 leads group 0.
RankGroups form_groups(const std::vector<RankInfo>& ranks, int size);

// For each rank, its share of the cores that it may run on.
std::vector<int> share_cores(const std::vector<RankInfo>& ranks);

// For each rank, which of the GPUs that it sees to use: the one with the fewest ranks so far. -1 if it sees
// none.
std::vector<int> share_gpus(const std::vector<RankInfo>& ranks);

}  // namespace patchsweep::sharding
