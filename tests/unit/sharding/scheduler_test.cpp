#include "sharding/scheduler.h"

#include <gtest/gtest.h>

#include "sharding/units.h"

namespace patchsweep::sharding {
namespace {

Span items(int64_t begin, int64_t end) { return {{begin, 0}, {end, 0}}; }
Span one_item(size_t, const Span& gap) { return items(gap.begin.item, gap.begin.item + 1); }

std::vector<Span> cut_all(Span gap, const Load& capacity, const std::vector<RowGroup>& groups) {
  std::vector<Span> units;
  for (; gap.begin < gap.end; gap.begin = units.back().end) {
    units.push_back(cut_unit(gap, capacity, [&](int64_t) -> const std::vector<RowGroup>& { return groups; }));
  }
  return units;
}

TEST(Units, SmallItemsShareOne) {
  EXPECT_EQ(cut_all(items(0, 5), {8, 0}, {{.steps = 4, .per_step = {1, 0}}}),
            (std::vector{items(0, 2), items(2, 4), items(4, 5)}));
}

TEST(Units, ALargeCellIsCutByCountOrByMemory) {
  const std::vector<RowGroup> cell{{.steps = 1000, .per_step = {1, 10}, .fixed = {0, 100}}};
  EXPECT_EQ(cut_all(items(0, 1), {400, 1 << 20}, cell),
            (std::vector<Span>{{{0, 0}, {0, 400}}, {{0, 400}, {0, 800}}, {{0, 800}, {1, 0}}}));
  EXPECT_EQ(cut_all(items(0, 1), {400, 1100}, cell).size(), 10U);
  EXPECT_EQ(cut_all(items(0, 1), {400, 1}, cell).size(), 1000U);
}

TEST(Units, AResumeCutsTheSameOnes) {
  const std::vector<RowGroup> groups{{.steps = 3, .rows_per_step = 2, .per_step = {2, 0}},
                                     {.steps = 11, .per_step = {1, 0}},
                                     {.per_step = {1, 0}}};
  const std::vector<Span> all = cut_all(items(0, 4), {7, 0}, groups);
  for (auto first = all.begin(); first != all.end(); ++first) {
    for (auto last = first; last != all.end(); ++last)
      EXPECT_EQ(cut_all({first->begin, last->end}, {7, 0}, groups), std::vector(first, last + 1));
  }
}

TEST(Scheduler, LeasesOnlyWhatIsNotDone) {
  Scheduler scheduler({.cut = one_item});
  SpanSet done;
  done.add(items(1, 3));
  scheduler.open(0, 4, done);
  EXPECT_EQ(scheduler.lease(0), (Unit{0, items(0, 1)}));
  EXPECT_EQ(scheduler.lease(1), (Unit{0, items(3, 4)}));
  EXPECT_EQ(scheduler.lease(2), std::nullopt);
  scheduler.complete(1);
  EXPECT_FALSE(scheduler.is_complete(0));
  scheduler.complete(0);
  EXPECT_TRUE(scheduler.is_complete(0));
}

TEST(Scheduler, SetsAsideAUnitThatKeepsFailingAndGoesOn) {
  Scheduler scheduler({.cut = one_item});
  scheduler.open(0, 2, {});
  for (int attempt = 1; attempt <= Scheduler::most_attempts; ++attempt) {
    EXPECT_EQ(scheduler.lease(attempt), (Unit{0, items(0, 1)}));
    EXPECT_EQ(scheduler.retry(attempt), attempt < Scheduler::most_attempts);
  }
  EXPECT_EQ(scheduler.lease(0), (Unit{0, items(1, 2)}));
  scheduler.complete(0);
  EXPECT_EQ(scheduler.lease(0), std::nullopt);
  EXPECT_FALSE(scheduler.is_complete(0));
}

TEST(Scheduler, RunsASuspectLastAndAlone) {
  Scheduler scheduler(
      {.cut = one_item, .is_suspect = [](const Unit& unit) { return unit.span.begin.item < 2; }});
  scheduler.open(0, 3, {});
  EXPECT_EQ(scheduler.lease(0), (Unit{0, items(2, 3)}));
  EXPECT_EQ(scheduler.lease(1), std::nullopt);
  scheduler.complete(0);
  EXPECT_EQ(scheduler.lease(0), (Unit{0, items(0, 1)}));
  EXPECT_EQ(scheduler.lease(1), std::nullopt);
}

}  // namespace
}  // namespace patchsweep::sharding
