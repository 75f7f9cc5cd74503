#pragma once

#include <functional>
#include <map>
#include <string>

#include "jobs/kinds/chat/wave.h"
#include "src/core/batch_budget.h"
#include "src/core/dtype.h"
#include "src/engine/engine.h"
#include "src/remote/checksum.h"
#include "src/text/tokenizer/tokenizer.h"

namespace patchsweep::jobs {

// A unit as a worker gets it. It stands alone: workers read neither the study nor its tables.
struct Request {
  struct Model {
    ModelFiles files;  // empty for a chat API
    LoadOptions load;
    Dtype dtype = Dtype::float32;
    std::map<std::string, remote::HashedFile> hashes;  // as the run's identity has them, by path

    bool loads_as(const Model& other) const {
      return files == other.files && load == other.load && dtype == other.dtype;
    }
    void serialize(auto& archive) { archive(files, load, dtype, hashes); }
  };

  std::string kind;
  Model model;
  BatchBudget budget;
  int64_t rows = 0;  // that the worker answers with
  std::string work;  // in the kind's own form

  void serialize(auto& archive) { archive(kind, model, budget, rows, work); }
};

// A worker may add this column to its outcomes. A row that has a text there could not be computed, for that
// reason, and is set aside while the rest of its unit is saved.
inline constexpr store::Field<std::string> obstacle_field{"obstacle"};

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
