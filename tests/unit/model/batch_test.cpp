#include "src/model/batch.h"

#include <gtest/gtest.h>

namespace patchsweep::model {
namespace {

// A step's shape decides whether a rank runs it, captures it or replays it, and NCCL may hang if ranks differ
// in that.
TEST(Batch, HasOneShapeOnEveryRankWhicheverHoldsThePatchedHead) {
  const auto shape_on = [](arch::Range own_heads, int patched_head) {
    const Sequence row{
        .own = {1, 3}, .tokens = {0}, .edits = {{.at = {0, Point::head, patched_head}, .position = 3}}};
    return Batch({row}, 2, Phase::decode, 16, std::vector{arch::HeadShard{.heads = own_heads}})
        .inputs.shape();
  };
  for (const int head : {0, 3}) EXPECT_EQ(shape_on({0, 2}, head), shape_on({2, 2}, head)) << head;
}

}  // namespace
}  // namespace patchsweep::model
