#include "src/base/span.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

namespace patchsweep {
namespace {

TEST(SpanSet, AgreesWithAFlagForEachRow) {
  constexpr int rows = 60;
  // NOLINTNEXTLINE(bugprone-random-generator-seed): a test must repeat
  std::mt19937 random(1);
  const auto random_span = [&](int longest) {
    const int64_t begin = random() % rows;
    return Span{{0, begin}, {0, std::min<int64_t>(rows, begin + 1 + random() % longest)}};
  };
  for (int trial = 0; trial < 2000; ++trial) {
    SpanSet set;
    std::vector<bool> held(rows);
    for (int i = 0; i < trial % 20; ++i) {
      const Span span = random_span(8);
      set.add(span);
      std::fill(held.begin() + span.begin.row, held.begin() + span.end.row, true);
    }
    const Span within = random_span(rows);
    const auto end = held.begin() + within.end.row;
    const auto gap = std::find(held.begin() + within.begin.row, end, false);
    const Span expected{{0, gap - held.begin()}, {0, std::find(gap, end, true) - held.begin()}};
    EXPECT_EQ(set.first_gap(within), gap == end ? std::nullopt : std::optional(expected));
  }
}

TEST(SpanSet, StaysSmallWhenSpansTouch) {
  SpanSet set;
  for (const int64_t item : {3, 1, 0, 2}) set.add({{item, 0}, {item + 1, 0}});
  EXPECT_EQ(set.span_count(), 1U);
}

}  // namespace
}  // namespace patchsweep
