#pragma once

#include <atomic>
#include <optional>

#include "jobs/kinds/request.h"

namespace patchsweep::jobs {

// A worker's side of every job: turns a unit's bytes into its result's. It loads a model when a unit first
// needs it.
class Executor {
 public:
  Executor(Collective& group, std::optional<int> gpu) : group_(group), gpu_(gpu) {}

  // Only a group's first rank returns the result; the others return nothing.
  std::string run(std::string request_bytes);

  // Ranks of a group must have kept the same means, which after a unit that broke off they may not.
  void start_over();

  // From any thread: the share of the unit at work that is done.
  double share_done() const { return share_done_; }

 private:
  LoadedModel& loaded(const Request::Model& model);

  Collective& group_;
  std::optional<int> gpu_;
  Request::Model loaded_name_;
  std::optional<LoadedModel> loaded_;
  ChatWave chat_;
  std::atomic<double> share_done_ = 0;
};

}  // namespace patchsweep::jobs
