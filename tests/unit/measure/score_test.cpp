#include <gtest/gtest.h>

#include <cmath>

#include "src/measure/ranking.h"
#include "src/measure/rewrite_score.h"

namespace patchsweep::measure {
namespace {

TEST(RewriteScore, FollowsItsFormulaAndKeepsItsDigitsNearOne) {
  EXPECT_NEAR(rewrite_score(std::log(0.2), std::log(0.6)), 0.5, 1e-15);
  EXPECT_NEAR(rewrite_score(std::log(0.8), std::log(0.4)), -2, 1e-14);
  EXPECT_NEAR(rewrite_score(-4e-18, -1e-18), 0.75, 1e-15);
  EXPECT_TRUE(std::isnan(rewrite_score(0, -1)));
}

TEST(Ranking, TiesGoToTheLowestPoint) {
  Ranking ranking;
  for (const auto& [layer, score] : {std::pair(7, 0.5), {3, 0.5}, {1, 0.25}})
    ranking[{.layers = {layer}}].add(score);
  EXPECT_EQ(top_of(ranking).get()->layers, std::vector{3});
}

}  // namespace
}  // namespace patchsweep::measure
