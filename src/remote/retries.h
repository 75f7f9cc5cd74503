#pragma once

#include <functional>

#include "src/remote/http.h"

namespace patchsweep::remote {

// No answer, 408, 409, 429 and 5xx: the same request may succeed later.
bool is_passing_failure(const HttpResponse& response);

// How long the answer asks us to wait, if it does.
std::optional<double> seconds_to_wait(const HttpResponse& response);

// The pauses between the attempts at one request, to the Hub or to a chat API. A pause is as long as the
// server asks, or else doubles from half a second up to a minute.
class Retries {
 public:
  // Requests that failed together spread out, each by its own seed.
  Retries(int allowed, int64_t seed) : allowed_(allowed), seed_(seed) {}

  // Waits for the next attempt, unless `is_cancelled`. Returns false at once if none is left, or if the
  // server asks for over 15 minutes.
  bool wait_after(const HttpResponse& response, const std::string& failure,
                  const std::function<bool()>& is_cancelled = nullptr);

  // Once `wait_after` has returned false: "3 times", or "and asks for a wait of 1 h".
  const std::string& reason_to_stop() const { return reason_to_stop_; }
  bool was_asked_for_long_wait() const { return was_asked_for_long_wait_; }

 private:
  int allowed_;
  int64_t seed_;
  int attempts_ = 0;
  std::string reason_to_stop_;
  bool was_asked_for_long_wait_ = false;
};

}  // namespace patchsweep::remote
