#pragma once

#include <optional>

#include "jobs/kinds/chat_wave.h"
#include "src/engine/engine.h"
#include "src/text/tokenizer/tokenizer.h"

namespace patchsweep {

// A worker's side of every job: turns a unit's bytes into its result's. It loads a model when a unit first
// needs it.
class Executor {
 public:
  Executor(Collective& group, std::optional<int> gpu) : group_(group), gpu_(gpu) {}

  // Only a group's first rank returns the result; the others return nothing.
  std::string run(std::string request_bytes);

  // Ranks of a group must hold the same cache, which after a unit that broke off they may not.
  void start_over();

 private:
  struct Loaded {
    Request::Model model;
    Engine engine;
    Tokenizer tokenizer;
  };

  Loaded& loaded(const Request::Model& model);
  Columns compute(const ChatRequest& work, const Request::Model& model);
  template <class Work>
  Columns compute(const Work& work, const Request::Model& model);

  Collective& group_;
  std::optional<int> gpu_;
  std::optional<Loaded> loaded_;
  ChatWave chat_;
};

}  // namespace patchsweep
