#pragma once

#include <functional>
#include <map>
#include <string>

#include "jobs/kinds/chat_wave.h"
#include "src/core/batch_budget.h"
#include "src/core/dtype.h"
#include "src/engine/engine.h"
#include "src/remote/checksum.h"
#include "src/text/tokenizer/tokenizer.h"

namespace patchsweep::jobs {

// A unit as a worker gets it. It stands alone: workers read neither the study nor its tables.
struct Request {
  struct Model {
    std::string folder;  // empty for a chat API
    Dtype dtype = Dtype::float32;
    std::map<std::string, remote::HashedFile> files;  // as the run's identity has them, by name

    void serialize(auto& archive) { archive(folder, dtype, files); }
  };

  std::string kind;
  Model model;
  BatchBudget budget;
  int64_t rows = 0;  // that the worker answers with
  std::string work;  // in the kind's own form

  void serialize(auto& archive) { archive(kind, model, budget, rows, work); }
};

struct LoadedModel {
  engine::Engine engine;
  text::Tokenizer tokenizer;
};

// What a worker computes a unit with.
struct WorkerTools {
  std::function<LoadedModel&()> model;  // loads it, if this is the first unit to need it
  BatchBudget budget;
  const Collective& group;
  ChatWave& chat;
};

}  // namespace patchsweep::jobs
