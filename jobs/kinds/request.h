#pragma once

#include <string>
#include <variant>

#include "src/engine/tasks.h"
#include "src/remote/chat_api.h"

namespace patchsweep {

struct ScoreRequest {
  struct Item {
    ScoreTask task;
    bool wants_baseline = false;

    void serialize(auto& archive) { archive(task, wants_baseline); }
  };
  std::vector<Item> items;
  bool is_unpatched = false;  // the whole job is, so no later unit needs these items' clean runs

  void serialize(auto& archive) { archive(items, is_unpatched); }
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
    int64_t cache_bytes = 0;

    bool operator==(const Model&) const = default;
    void serialize(auto& archive) { archive(folder, dtype, cache_bytes); }
  };
  using Work = std::variant<ScoreRequest, GenerateRequest, CaptureRequest, PerplexityRequest, ChatRequest>;

  Model model;
  Work work;

  void serialize(auto& archive) { archive(model, work); }
};

}  // namespace patchsweep
