#include "cluster/signals.h"

#include <array>
#include <atomic>
#include <csignal>
#include <cstdlib>

#include "src/base/error.h"

namespace patchsweep::cluster {
namespace {

std::atomic<bool> signalled = false;
std::atomic<bool> stops_at_once = false;

void on_signal(int number) {
  const bool is_second = signalled.exchange(true);
  if (stops_at_once || (is_second && number == SIGINT)) std::_Exit(static_cast<int>(ExitStatus::work_left));
}

constexpr std::array stop_signals{SIGUSR1, SIGTERM, SIGINT};

void mask_stop_signals(int how) {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int number : stop_signals) sigaddset(&signals, number);
  pthread_sigmask(how, &signals, nullptr);
}

}  // namespace

void hold_stop_signals() { mask_stop_signals(SIG_BLOCK); }
void release_stop_signals() { mask_stop_signals(SIG_UNBLOCK); }

void catch_stop_signals() {
  struct sigaction action{};
  action.sa_handler = on_signal;
  action.sa_flags = SA_RESTART;
  for (const int number : stop_signals) sigaction(number, &action, nullptr);
  release_stop_signals();
}

bool stop_was_signalled() { return signalled; }

void stop_at_once_on_signal(bool at_once) { stops_at_once = at_once; }

}  // namespace patchsweep::cluster
