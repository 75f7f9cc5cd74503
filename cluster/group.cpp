#include "cluster/group.h"

#include <thread>

#include "cluster/transport.h"
#include "src/base/error.h"

namespace patchsweep::cluster {

void Group::check_interrupt() const {
  if (interrupted_) throw Cancelled("the unit was cancelled");
}

void Group::wait_until(const std::function<bool()>& is_done) const {
  // A GPU's decode step takes up to about this long, and a sleep would add to every one.
  constexpr double spin_seconds = 0.05;
  const Clock::time_point start = Clock::now();
  const Backoff backoff;
  for (ListeningClock clock; !is_done();) {
    check_interrupt();
    if (clock.advance() > deadline_seconds)
      throw Error("the other ranks of the group have not come for {} s", deadline_seconds);
    if (seconds_since(start) < spin_seconds) {
      std::this_thread::yield();
    } else {
      std::this_thread::sleep_for(backoff.pause() / 4);
    }
  }
}

}  // namespace patchsweep::cluster
