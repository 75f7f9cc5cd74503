#include "sharding/placement.h"

#include "tests/support/matchers.h"

namespace patchsweep::sharding {
namespace {

std::vector<RankInfo> on_hosts(std::string_view hosts, const RankInfo& each = {}) {
  std::vector<RankInfo> ranks;
  for (const char host : hosts) ranks.emplace_back(each).host = host;
  return ranks;
}

TEST(Groups, StayWithinAHostWhereTheyCan) {
  EXPECT_EQ(form_groups(on_hosts("abab"), 2), (RankGroups{{0, 2}, {1, 3}}));
  EXPECT_EQ(form_groups(on_hosts("aaabbb"), 2), (RankGroups{{0, 1}, {2, 5}, {3, 4}}));
  EXPECT_EQ(form_groups(on_hosts("baab"), 4), (RankGroups{{0, 1, 2, 3}}));
}

TEST(Groups, ASizeThatCannotWorkIsRefusedWithThoseThatCan) {
  EXPECT_THAT([] { form_groups(on_hosts("aaaaaa"), 4); }, throws_saying("use --tp 1, 2, 3, 6"));
}

TEST(Cores, AreSharedByTheRanksThatMayRunOnThem) {
  EXPECT_EQ(share_cores(on_hosts("aaab", {.cpus = {0, 1, 2, 3, 4, 5}, .host_cpus = 6})),
            (std::vector{2, 2, 2, 6}));
  EXPECT_EQ(share_cores(on_hosts("aaa", {.cpus = {0, 1}, .host_cpus = 2})), (std::vector{1, 1, 1}));
  EXPECT_EQ(share_cores(on_hosts("a", {.cpus = {0, 1, 2, 3}, .host_cpus = 2})), (std::vector{2}));
}

TEST(Gpus, EachRankTakesItsOwn) {
  EXPECT_EQ(share_gpus(on_hosts("abab", {.gpus = {"x", "y"}})), (std::vector{0, 0, 1, 1}));
  // Slurm may show each rank only one, always as number 0.
  EXPECT_EQ(share_gpus({{.gpus = {"x"}}, {.gpus = {"y"}}, {}}), (std::vector{0, 0, -1}));
}

}  // namespace
}  // namespace patchsweep::sharding
