#include "src/base/random.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <set>

namespace patchsweep {
namespace {

TEST(Uniform, NeverRepeatsOverStreamsSamplesAndSteps) {
  std::set<double> seen;
  for (int stream = 0; stream < 40; ++stream) {
    for (int sample = 0; sample < 40; ++sample) {
      for (int step = 0; step < 40; ++step) seen.insert(uniform(Hasher().add(stream).digest(), sample, step));
    }
  }
  EXPECT_EQ(seen.size(), 64000U);
  EXPECT_GE(*seen.begin(), 0);
  EXPECT_LT(*seen.rbegin(), 1);
}

TEST(RandomSubset, ALargerOneKeepsASmallerOnesChoices) {
  const auto few = random_subset(hash_bytes("a"), 100, 10);
  EXPECT_EQ(few.size(), 10U);
  EXPECT_TRUE(std::ranges::includes(random_subset(hash_bytes("a"), 100, 30), few));
  EXPECT_NE(random_subset(hash_bytes("b"), 100, 10), few);
}

TEST(Hasher, TellsWhereOneValueEnds) {
  EXPECT_NE(Hasher().add("ab", "c").digest(), Hasher().add("a", "bc").digest());
}

}  // namespace
}  // namespace patchsweep
