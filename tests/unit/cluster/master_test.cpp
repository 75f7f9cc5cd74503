// The real master and workers, each on a thread, with queues in place of MPI.

#include "cluster/master.h"

#include <algorithm>
#include <atomic>
#include <thread>

#include "cluster/worker.h"
#include "tests/support/matchers.h"

namespace patchsweep::cluster {
namespace {

using sharding::Failure;

class Mailbox {
 public:
  void put(Envelope envelope) {
    const std::scoped_lock lock(mutex_);
    queue_.push_back(std::move(envelope));
  }

  std::optional<Envelope> take() {
    const std::scoped_lock lock(mutex_);
    if (queue_.empty()) return std::nullopt;
    Envelope envelope = std::move(queue_.front());
    queue_.pop_front();
    return envelope;
  }

 private:
  std::mutex mutex_;
  std::deque<Envelope> queue_;
};

class QueueTransport final : public Transport {
 public:
  QueueTransport(Mailbox& own, std::function<void(int rank, Message)> deliver)
      : own_(own), deliver_(std::move(deliver)) {}

  void send(int rank, Message message) override { deliver_(rank, std::move(message)); }
  std::optional<Envelope> poll() override { return own_.take(); }

 private:
  Mailbox& own_;
  std::function<void(int, Message)> deliver_;
};

// Hands out the units "0", "1" and so on, and takes back each one that fails.
class Numbers final : public sharding::Coordinator {
 public:
  explicit Numbers(int count) {
    for (int unit = 0; unit < count; ++unit) waiting_.push_back(std::to_string(unit));
  }

  std::optional<std::string> assign(int group) override {
    if (waiting_.empty()) return std::nullopt;
    leased_[group] = waiting_.front();
    waiting_.pop_front();
    return leased_[group];
  }

  void complete(int, std::string result) override { results.insert(std::move(result)); }

  void fail(int group, Failure failure, const std::string& message) override {
    failures.emplace_back(failure, message);
    waiting_.push_back(leased_[group]);
  }

  void note_progress(int, double share) override { latest_share = share; }
  void tick() override {}

  std::multiset<std::string> results;
  std::vector<std::pair<Failure, std::string>> failures;
  std::atomic<double> latest_share = 0;

 private:
  std::deque<std::string> waiting_;
  std::map<int, std::string> leased_;
};

struct Rank {
  Mailbox mailbox;
  std::atomic<bool> is_interrupted = false;
  std::atomic<bool> is_cut_off = false;  // nothing that it sends arrives

  // As a sum does when another rank never comes.
  [[noreturn]] void wait_for_interrupt() const {
    while (!is_interrupted) std::this_thread::yield();
    throw Cancelled("interrupted");
  }
};

class Cluster {
 public:
  using Execute = std::function<std::string(int rank, const std::string& unit, bool afresh)>;

  Cluster(int size, int group_size)
      : ranks(size), groups_(sharding::form_groups(std::vector<sharding::RankInfo>(size), group_size)) {}

  // True if the work ran out.
  bool run(Numbers& numbers, const Execute& execute, const MasterOptions& options = {}) {
    std::vector<std::jthread> threads;
    threads.reserve(ranks.size());
    for (int rank = 0; rank < std::ssize(ranks); ++rank)
      threads.emplace_back([&, rank] { serve(rank, execute); });
    QueueTransport transport(
        to_master, [&](int rank, Message message) { ranks[rank].mailbox.put({0, std::move(message)}); });
    Master master(transport, groups_, options);
    try {
      const bool ran_out = master.run(numbers);
      ended_in_order = master.dismiss();
      return ran_out;
    } catch (...) {
      master.dismiss();
      throw;
    }
  }

  std::vector<Rank> ranks;
  Mailbox to_master;
  bool ended_in_order = false;
  std::atomic<bool> workers_want_stop = false;

 private:
  void serve(int rank, const Execute& execute) {
    Rank& own = ranks[rank];
    QueueTransport transport(own.mailbox, [&](int, Message message) {
      if (!own.is_cut_off) to_master.put({rank, std::move(message)});
    });
    Worker worker(transport, {.hang_seconds = 0.08,  // so that heartbeats are frequent
                              .wants_stop = [&] { return workers_want_stop.load(); },
                              .share_done = [] { return 0.25; },
                              .interrupt = [&] { own.is_interrupted = true; }});
    worker.serve([&](const std::string& unit, bool afresh) {
      if (afresh) own.is_interrupted = false;
      return execute(rank, unit, afresh);
    });
  }

  sharding::RankGroups groups_;
};

std::multiset<std::string> units_up_to(int count) {
  std::multiset<std::string> units;
  for (int unit = 0; unit < count; ++unit) units.insert(std::to_string(unit));
  return units;
}

TEST(Master, HasEachUnitDoneOnceAndTakesTheResultOfAGroupsFirstRank) {
  Cluster cluster(6, 2);
  Numbers numbers(200);
  EXPECT_TRUE(cluster.run(
      numbers, [](int rank, const std::string& unit, bool) { return rank % 2 == 0 ? unit : "not this"; }));
  EXPECT_EQ(numbers.results, units_up_to(200));
  EXPECT_TRUE(cluster.ended_in_order);
}

TEST(Master, CancelsTheRestOfAGroupThatFailsAndReportsTheCause) {
  Cluster cluster(2, 2);
  Numbers numbers(1);
  cluster.run(numbers, [&](int rank, const std::string& unit, bool afresh) {
    if (afresh) return unit;
    if (rank == 1) throw OutOfMemory("no room");
    cluster.ranks[rank].wait_for_interrupt();
  });
  EXPECT_THAT(numbers.failures, testing::ElementsAre(testing::Pair(Failure::out_of_memory, "no room")));
  EXPECT_EQ(numbers.results, units_up_to(1));
}

TEST(Master, GoesOnWithoutAGroupWhoseDeviceIsBroken) {
  Cluster cluster(2, 1);
  Numbers numbers(20);
  cluster.run(numbers, [](int rank, const std::string& unit, bool) {
    if (rank == 1) throw DeviceFault("an ECC error");
    return unit;
  });
  EXPECT_THAT(numbers.failures,
              testing::ElementsAre(testing::Pair(Failure::device_fault, "rank 1: an ECC error")));
  EXPECT_EQ(numbers.results, units_up_to(20));
}

TEST(Master, GivesUpASilentRankAndSurvivesThatOnlyIfItMay) {
  for (const bool survives : {true, false}) {
    Cluster cluster(2, 1);
    Numbers numbers(5);
    cluster.ranks[1].is_cut_off = true;
    const auto run = [&] {
      cluster.run(numbers, [](int, const std::string& unit, bool) { return unit; },
                  {.hang_seconds = 1, .survives_loss = survives});
    };
    if (!survives) {
      EXPECT_THAT(run, throws_saying<Error>("rank 1 has not answered"));
      continue;
    }
    run();
    EXPECT_EQ(numbers.results, units_up_to(5));
    EXPECT_FALSE(cluster.ended_in_order);
  }
}

TEST(Worker, TellsOfItsProgressAndPassesOnAStopWhileItComputes) {
  Cluster cluster(1, 1);
  Numbers numbers(3);
  const bool ran_out = cluster.run(numbers, [&](int rank, const std::string&, bool) -> std::string {
    while (numbers.latest_share == 0) std::this_thread::yield();
    cluster.workers_want_stop = true;
    cluster.ranks[rank].wait_for_interrupt();
  });
  EXPECT_FALSE(ran_out);
  EXPECT_EQ(numbers.latest_share, 0.25);
  EXPECT_TRUE(numbers.results.empty());
  EXPECT_TRUE(cluster.ended_in_order);
}

}  // namespace
}  // namespace patchsweep::cluster
