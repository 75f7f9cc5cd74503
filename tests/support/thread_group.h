#pragma once

#include <algorithm>
#include <barrier>
#include <future>

#include "cluster/group.h"

namespace patchsweep {

// Ranks as the threads of one process, which sum numbers in host memory.
class ThreadGroup : public cluster::Group {
 public:
  struct Meeting {
    explicit Meeting(int ranks) : parts(ranks), barrier(ranks) {}

    std::vector<std::vector<float>> parts;
    std::barrier<> barrier;
  };

  ThreadGroup(Meeting& meeting, int rank)
      : cluster::Group(rank, static_cast<int>(meeting.parts.size())), meeting_(meeting) {}

  void sum(float* numbers, int64_t count, DeviceStream) override {
    meeting_.parts[rank()].assign(numbers, numbers + count);
    meeting_.barrier.arrive_and_wait();
    std::fill_n(numbers, count, 0.0F);
    for (const std::vector<float>& part : meeting_.parts)
      std::transform(part.begin(), part.end(), numbers, numbers, std::plus());
    meeting_.barrier.arrive_and_wait();
  }

 private:
  Meeting& meeting_;
};

// Calls `body(meeting, rank)` on a thread for each rank, and returns what each does.
template <class Body>
auto on_threads(int ranks, const Body& body) {
  ThreadGroup::Meeting meeting(ranks);
  using Result = decltype(body(meeting, 0));
  std::vector<std::future<Result>> futures(ranks);
  for (int rank = 0; rank < ranks; ++rank)
    futures[rank] = std::async(std::launch::async, body, std::ref(meeting), rank);
  std::vector<Result> results(ranks);
  std::ranges::transform(futures, results.begin(), &std::future<Result>::get);
  return results;
}

}  // namespace patchsweep
