#include "cluster/signals.h"

#include <atomic>
#include <csignal>
#include <cstdlib>

#include "src/base/error.h"

namespace patchsweep {
namespace {

std::atomic<bool> signalled = false;
std::atomic<bool> stops_at_once = false;

void on_signal(int number) {
  const bool is_second = signalled.exchange(true);
  if (stops_at_once || (is_second && number == SIGINT)) std::_Exit(static_cast<int>(ExitStatus::work_left));
}

}  // namespace

void catch_stop_signals() {
  struct sigaction action{};
  action.sa_handler = on_signal;
  action.sa_flags = SA_RESTART;
  for (const int number : {SIGUSR1, SIGTERM, SIGINT}) sigaction(number, &action, nullptr);
}

bool stop_was_signalled() { return signalled; }

void stop_at_once_on_signal(bool at_once) { stops_at_once = at_once; }

}  // namespace patchsweep
