#include "cluster/memory_limit.h"

#include <gtest/gtest.h>

#include "tests/support/scratch_folder.h"

namespace patchsweep::cluster {
namespace {

int64_t usable_memory_with(const std::map<std::string, std::string>& files) {
  const ScratchFolder root;
  for (const auto& [name, text] : files) {
    fs::create_directories((root.path() / name).parent_path());
    io::real_disk().replace(root.path() / name, text);
  }
  return usable_memory_bytes(root.path());
}

TEST(MemoryLimit, IsTheLowestOfAControlGroupAndThoseAboveIt) {
  EXPECT_EQ(usable_memory_with({{"proc/self/cgroup", "0::/slurm/job_7/step_0\n"},
                                {"sys/fs/cgroup/slurm/job_7/step_0/memory.max", "max\n"},
                                {"sys/fs/cgroup/slurm/job_7/memory.max", "3000000\n"},
                                {"sys/fs/cgroup/slurm/memory.max", "9000000\n"}}),
            3'000'000);
}

TEST(MemoryLimit, IsFoundInAContainerWithTheFirstVersionOfControlGroups) {
  EXPECT_EQ(usable_memory_with({{"proc/self/cgroup", "3:cpu:/other\n2:hugetlb,memory:/docker/abc\n"},
                                {"sys/fs/cgroup/memory/memory.limit_in_bytes", "5000000\n"}}),
            5'000'000);
}

TEST(MemoryLimit, IsTheHostsWhereAGroupHasNone) {
  EXPECT_EQ(usable_memory_with({{"proc/self/cgroup", "2:memory:/\n"},
                                {"sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n"}}),
            usable_memory_with({}));
}

}  // namespace
}  // namespace patchsweep::cluster
