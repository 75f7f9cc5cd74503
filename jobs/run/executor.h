#pragma once

#include <optional>

#include "jobs/kinds/chat_wave.h"
#include "jobs/kinds/job_kind.h"

namespace patchsweep {

// A worker's side of every job: turns a unit's bytes into its result's. It loads a model when a unit first
// needs it.
class Executor {
 public:
  Executor(Collective& group, std::optional<int> gpu) : group_(group), gpu_(gpu) {}

  // Only a group's first rank returns the result; the others return nothing.
  std::string run(std::string request_bytes);

  // Ranks of a group must have kept the same means, which after a unit that broke off they may not.
  void start_over();

 private:
  LoadedModel& loaded(const Request::Model& model);
  Columns compute(const ChatRequest& work, const Request& request);
  template <class Work>
  Columns compute(const Work& work, const Request& request);

  Collective& group_;
  std::optional<int> gpu_;
  Request::Model loaded_name_;
  std::optional<LoadedModel> loaded_;
  ChatWave chat_;
};

}  // namespace patchsweep
