#pragma once

#include <string>
#include <variant>

#include "src/core/batch_budget.h"
#include "src/core/dtype.h"
#include "src/engine/tasks.h"
#include "src/remote/chat_api.h"

namespace patchsweep {

struct ScoreRequest {
  std::vector<ScoreTask> tasks;
  std::vector<bool> wants_baseline;  // for each task, whether its clean scores are rows of this unit

  size_t rows() const {
    size_t count = 0;
    for (size_t i = 0; i < tasks.size(); ++i)
      count += tasks[i].answers.size() * (tasks[i].patches.size() + (wants_baseline[i] ? 1 : 0));
    return count;
  }

  void serialize(auto& archive) { archive(tasks, wants_baseline); }
};

struct GenerateRequest {
  struct Opening {
    std::string prefill;
    bool starts_turn = false;  // nothing of the reply's own text comes before its first token

    void serialize(auto& archive) { archive(prefill, starts_turn); }
  };
  std::vector<GenerateTask> tasks;
  std::vector<Opening> openings;  // one for each task
  Sampling sampling;
  int max_tokens = 1;
  Tokens end_tokens;
  std::vector<std::string> stop;

  void serialize(auto& archive) { archive(tasks, openings, sampling, max_tokens, end_tokens, stop); }
};

struct CaptureRequest {
  std::vector<CaptureTask> tasks;

  void serialize(auto& archive) { archive(tasks); }
};

struct PerplexityRequest {
  std::vector<std::string> texts;
  TokenId start_token = 0;
  int context = 0;

  void serialize(auto& archive) { archive(texts, start_token, context); }
};

struct ChatRequest {
  ChatSettings settings;
  std::vector<ChatQuestion> questions;

  void serialize(auto& archive) { archive(settings, questions); }
};

// A unit as a worker gets it. It stands alone: workers read neither the study nor its tables.
struct Request {
  struct Model {
    std::string folder;
    Dtype dtype = Dtype::float32;

    bool operator==(const Model&) const = default;
    void serialize(auto& archive) { archive(folder, dtype); }
  };
  using Work = std::variant<ScoreRequest, GenerateRequest, CaptureRequest, PerplexityRequest, ChatRequest>;

  Model model;
  BatchBudget budget;
  Work work;

  void serialize(auto& archive) { archive(model, budget, work); }
};

}  // namespace patchsweep
