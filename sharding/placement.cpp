#include "sharding/placement.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <utility>

#include "src/base/error.h"
#include "src/base/strings.h"

namespace patchsweep::sharding {

RankGroups form_groups(const std::vector<RankInfo>& ranks, int size) {
  const int count = static_cast<int>(ranks.size());
  if (count % size != 0) {
    std::vector<int> divisors;
    for (int divisor = 1; divisor <= count; ++divisor) {
      if (count % divisor == 0) divisors.push_back(divisor);
    }
    throw InputError(
        "--tp {0} cannot work with {1}; start a multiple of {0} ranks with mpirun -n, or use --tp {2}", size,
        format_count(count, "rank"), fmt::join(divisors, ", "));
  }
  RankGroups groups;
  const auto add_to = [&](std::vector<int>& forming, int rank) {
    forming.push_back(rank);
    if (std::ssize(forming) == size) groups.push_back(std::exchange(forming, {}));
  };
  std::map<std::string, std::vector<int>> by_host;
  for (int rank = 0; rank < count; ++rank) add_to(by_host[ranks[rank].host], rank);
  std::vector<int> across_hosts;
  for (const auto& [host, left_over] : by_host) {
    for (const int rank : left_over) add_to(across_hosts, rank);
  }
  for (std::vector<int>& group : groups) std::ranges::sort(group);
  std::ranges::sort(groups);
  return groups;
}

std::vector<int> share_cores(const std::vector<RankInfo>& ranks) {
  std::map<std::string, std::map<int, int>> users;  // of each core of each host
  std::map<std::string, int> ranks_on;
  for (const RankInfo& rank : ranks) {
    ++ranks_on[rank.host];
    for (const int cpu : rank.cpus) ++users[rank.host][cpu];
  }
  std::vector<int> threads;
  for (const RankInfo& rank : ranks) {
    double share = 1e-6;  // three thirds are one
    for (const int cpu : rank.cpus) share += 1.0 / users[rank.host][cpu];
    threads.push_back(std::max(1, std::min(static_cast<int>(share), rank.host_cpus / ranks_on[rank.host])));
  }
  return threads;
}

std::vector<int> share_gpus(const std::vector<RankInfo>& ranks) {
  std::map<std::pair<std::string, std::string>, int> users;
  std::vector<int> chosen;
  for (const RankInfo& rank : ranks) {
    const auto gpu = std::ranges::min_element(rank.gpus, {},
                                              [&](const std::string& id) { return users[{rank.host, id}]; });
    chosen.push_back(gpu == rank.gpus.end() ? -1 : static_cast<int>(gpu - rank.gpus.begin()));
    if (gpu != rank.gpus.end()) ++users[{rank.host, *gpu}];
  }
  return chosen;
}

}  // namespace patchsweep::sharding
