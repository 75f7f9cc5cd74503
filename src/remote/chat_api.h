#pragma once

#include <atomic>
#include <functional>
#include <optional>
#include <vector>

#include "src/base/endpoint.h"
#include "src/base/error.h"
#include "src/core/sampling.h"

namespace patchsweep::remote {

struct ChatSettings {
  Endpoint endpoint;
  std::string model;
  Sampling sampling;
  int max_tokens = 1;
  std::vector<std::string> stop;
  bool is_private = false;  // the prompts hold a table's values, which a server's error message may repeat

  void serialize(auto& archive) { archive(endpoint, model, sampling, max_tokens, stop, is_private); }
};

struct ChatQuestion {
  std::optional<std::string> system;
  std::string user;
  int32_t seed = 0;

  void serialize(auto& archive) { archive(system, user, seed); }
};

struct ChatAnswer {
  std::string text;
  std::string finish;      // eos, length, refusal, filtered or other
  int prompt_tokens = -1;  // these two stay -1 if the server does not count
  int reply_tokens = -1;
  std::string served_by;
  std::string fingerprint;
};

// The server keeps failing at one request.
class ServerError : public Error {
 public:
  using Error::Error;
};

// Asks an OpenAI-compatible server. Safe to share between threads.
class ChatClient {
 public:
  // Tries again after a passing failure, but never for another answer, which would bias an audit. Throws
  // InputError for a request that the server refuses, Halt when it is out of reach or the quota is spent, and
  // Cancelled once `is_cancelled`.
  ChatAnswer ask(const ChatSettings& settings, const ChatQuestion& question,
                 const std::function<bool()>& is_cancelled);

 private:
  // Old servers ignore the new name and would not stop, while new ones refuse the old name and say so.
  std::atomic<bool> wants_new_limit_name_ = false;
};

}  // namespace patchsweep::remote
