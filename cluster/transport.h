#pragma once

#include <algorithm>
#include <optional>
#include <string>

#include "sharding/coordinator.h"
#include "src/base/clock.h"

namespace patchsweep::cluster {

struct Message {
  enum class Kind {
    // To a worker.
    work,
    work_afresh,  // the group's last unit broke off, so its ranks must first start over together
    cancel,
    quit,
    // To the master.
    result,
    failure,
    stop_request,
    goodbye,
    // Both ways.
    heartbeat,  // a worker's has the share of its unit that is done
    peer_lost   // made by the transport
  };

  Kind kind = Kind::heartbeat;
  std::string body;
  sharding::Failure failure = sharding::Failure::error;
};

struct Envelope {
  int rank;
  Message message;
};

// Ordered messages between the master and the workers. No call waits for a peer, since a peer may hang.
class Transport {
 public:
  virtual ~Transport() = default;

  virtual void send(int rank, Message message) = 0;
  virtual std::optional<Envelope> poll() = 0;

  // True while a long message is under way, which moves only as often as it is polled.
  virtual bool is_busy() const { return false; }
};

// MPI's blocking calls spin a core, so we poll: often just after something has happened, and rarely when
// idle.
class Backoff {
 public:
  void reset() { last_event_ = Clock::now(); }

  Clock::duration pause() const {
    return std::clamp<Clock::duration>((Clock::now() - last_event_) / 8, std::chrono::microseconds(20),
                                       std::chrono::milliseconds(10));
  }

 private:
  Clock::time_point last_event_ = Clock::now();
};

// Seconds that this thread has been listening. A pause of its own, as when the job is suspended, is no one's
// silence.
class ListeningClock {
 public:
  double advance() {
    seconds_ += std::min(seconds_since(last_), 0.25);
    last_ = Clock::now();
    return seconds_;
  }

  double seconds() const { return seconds_; }

 private:
  double seconds_ = 0;
  Clock::time_point last_ = Clock::now();
};

}  // namespace patchsweep::cluster
