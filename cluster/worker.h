#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>

#include "cluster/transport.h"

namespace patchsweep::cluster {

struct WorkerOptions {
  double hang_seconds = 60;
  // Rank 0 sends heartbeats to ranks 1 to this one, from its worker, since its master may be busy for long.
  int last_rank_to_reassure = 0;
  bool watches_master = false;
  std::function<bool()> wants_stop = [] { return false; };
  // Called from another thread: the share of the unit at work that is done.
  std::function<double()> share_done = [] { return 0.0; };
  // Called from another thread, when the unit at work should break off.
  std::function<void()> interrupt = [] {};
  // Called from another thread, when rank 0 is dead or silent. It should end the process.
  std::function<void()> on_master_lost = [] {};
};

// One rank's side of the work. The calling thread computes, while another talks to the master, so that a long
// unit never looks like a hang.
class Worker {
 public:
  // What it throws goes to the master. `afresh`: this rank's group must first start over.
  using Execute = std::function<std::string(std::string request, bool afresh)>;

  Worker(Transport& transport, WorkerOptions options) : transport_(transport), options_(std::move(options)) {}

  // Returns when the master says to quit.
  void serve(const Execute& execute);

 private:
  void talk();
  void take(Message message);
  std::optional<Message> next_unit();
  void post(Message message);

  Transport& transport_;
  WorkerOptions options_;

  std::mutex mutex_;  // guards all below
  std::condition_variable unit_arrived_;
  std::condition_variable reply_ready_;
  std::optional<Message> unit_;
  std::deque<Message> replies_;
  bool has_work_ = false;
  bool quitting_ = false;
};

}  // namespace patchsweep::cluster
