#pragma once

#include <chrono>
#include <ctime>

namespace patchsweep {

using Clock = std::chrono::steady_clock;

inline double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

// The processor time of the calling thread, which stands still while other programs have its core.
inline double thread_seconds() {
  timespec used{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
  return static_cast<double>(used.tv_sec) + 1e-9 * static_cast<double>(used.tv_nsec);
}

// Says yes at most once in an interval. Progress is whole log lines, which survive mpirun and batch logs.
class Throttle {
 public:
  explicit Throttle(double seconds) : seconds_(seconds) {}

  bool due() {
    if (seconds_since(last_) < seconds_) return false;
    last_ = Clock::now();
    return true;
  }

 private:
  double seconds_;
  Clock::time_point last_ = Clock::now();
};

}  // namespace patchsweep
