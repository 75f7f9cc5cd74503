#include "jobs/kinds/chat_wave.h"

#include <future>

#include "src/store/schema.h"

namespace patchsweep {
namespace {

Digest key_of(const ChatQuestion& question) {
  return Hasher().add(question.system.value_or(""), question.user, question.seed).digest();
}

}  // namespace

Columns ChatWave::ask(const ChatRequest& request, const Collective& group) {
  std::atomic<bool> is_cancelled = false;
  std::map<Digest, std::future<ChatAnswer>> asked;
  for (const ChatQuestion& question : request.questions) {
    if (unsaved_.contains(key_of(question)) || asked.contains(key_of(question))) continue;
    asked[key_of(question)] = std::async(std::launch::async, [&, own = &question] {
      return client_.ask(request.settings, *own, [&] { return is_cancelled.load(); });
    });
  }
  std::vector<std::string> errors;
  try {
    for (auto& [key, answer] : asked) {
      while (answer.wait_for(std::chrono::milliseconds(50)) != std::future_status::ready)
        group.check_interrupt();
      try {
        const ChatAnswer given = answer.get();
        unsaved_[key] = given;
      } catch (const ServerError& error) {
        errors.emplace_back(error.what());
      }
    }
  } catch (...) {
    is_cancelled = true;
    throw;
  }
  // If no question gets an answer, the fault is the server's and not theirs.
  if (!errors.empty() && errors.size() == request.questions.size()) throw Halt("{}", errors.front());
  if (!errors.empty()) throw Error("{}", errors.front());

  Columns outcomes;
  for (const ChatQuestion& question : request.questions) {
    const ChatAnswer& answer = unsaved_.at(key_of(question));
    outcomes.push("text", storable(answer.text));
    outcomes.push<int32_t>("n_tokens", answer.reply_tokens);
    outcomes.push("finish", answer.finish);
    outcomes.push<int32_t>("prompt_tokens", answer.prompt_tokens);
    outcomes.push("served_by", storable(answer.served_by));
    outcomes.push("fingerprint", storable(answer.fingerprint));
  }
  for (const ChatQuestion& question : request.questions) unsaved_.erase(key_of(question));
  return outcomes;
}

}  // namespace patchsweep
