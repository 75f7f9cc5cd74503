#pragma once

#include <functional>
#include <mutex>

#include "src/base/error.h"
#include "src/remote/chat/question.h"

namespace patchsweep::remote {

// The server keeps failing at one request.
class ServerError : public Error {
 public:
  using Error::Error;
};

// Where a prompt ends up, if that is another machine. Ollama hands its cloud models on from loopback.
std::optional<std::string> outside_destination(const std::string& address, const std::string& model);

// Asks an OpenAI-compatible server. Safe to share between threads.
class ChatClient {
 public:
  using IsCancelled = std::function<bool()>;

  // Tries again after a passing failure, but never for another answer, which would bias an audit. Throws
  // InputError for a request that the server refuses, Halt when it is out of reach or the quota is spent, and
  // Cancelled once `is_cancelled`.
  ChatAnswer ask(const ChatSettings& settings, const ChatQuestion& question, const IsCancelled& is_cancelled);

 private:
  ChatAnswer exchange(const ChatSettings& settings, const ChatQuestion& question,
                      const IsCancelled& is_cancelled);
  bool cuts_prompt(ChatSettings settings, ChatQuestion question, int prompt_tokens,
                   const IsCancelled& is_cancelled);

  Dialect known_dialect() const;
  void learn(const Dialect& dialect);

  mutable std::mutex mutex_;
  Dialect dialect_;  // of the last request that passed
};

}  // namespace patchsweep::remote
