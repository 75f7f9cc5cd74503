#include "jobs/kinds/chat_wave.h"

#include <future>

#include "src/store/row_label.h"

namespace patchsweep::jobs {
namespace {

Digest question_key(const remote::ChatQuestion& question) {
  return Hasher().add(question.system.value_or(""), question.user, question.seed).digest();
}

}  // namespace

store::Columns ChatWave::ask(const ChatRequest& request, const Collective& group) {
  std::atomic<bool> is_cancelled = false;
  std::map<Digest, std::future<remote::ChatAnswer>> asked;
  for (const remote::ChatQuestion& question : request.questions) {
    if (unsaved_.contains(question_key(question)) || asked.contains(question_key(question))) continue;
    asked[question_key(question)] = std::async(std::launch::async, [&, own = &question] {
      return client_.ask(request.settings, *own, [&] { return is_cancelled.load(); });
    });
  }
  std::vector<std::string> errors;
  try {
    for (auto& [key, answer] : asked) {
      while (answer.wait_for(std::chrono::milliseconds(50)) != std::future_status::ready)
        group.check_interrupt();
      try {
        const remote::ChatAnswer given = answer.get();
        unsaved_[key] = given;
      } catch (const remote::ServerError& error) {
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

  store::Columns outcomes;
  for (const remote::ChatQuestion& question : request.questions) {
    const remote::ChatAnswer& answer = unsaved_.at(question_key(question));
    outcomes.push(field::text, store::storable(answer.text));
    outcomes.push(field::n_tokens, answer.reply_tokens);
    outcomes.push(field::finish, answer.finish);
    outcomes.push(field::prompt_tokens, answer.prompt_tokens);
    outcomes.push(field::served_by, store::storable(answer.served_by));
    outcomes.push(field::fingerprint, store::storable(answer.fingerprint));
  }
  for (const remote::ChatQuestion& question : request.questions) unsaved_.erase(question_key(question));
  return outcomes;
}

}  // namespace patchsweep::jobs
