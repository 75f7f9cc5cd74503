#include "jobs/kinds/chat/wave.h"

#include <future>

namespace patchsweep::jobs {
namespace {

// Two jobs may ask the same question with the same seed, but for another kind of answer.
Digest question_key(const remote::ChatSettings& settings, const remote::ChatQuestion& question) {
  return Hasher()
      .add(settings.wants_top_tokens, question.system.value_or(""), question.user, question.seed)
      .digest();
}

}  // namespace

std::vector<remote::ChatAnswer> ChatWave::ask(const ChatRequest& request, const Collective& group) {
  std::atomic<bool> is_cancelled = false;
  std::map<Digest, std::future<remote::ChatAnswer>> asked;
  for (const remote::ChatQuestion& question : request.questions) {
    const Digest key = question_key(request.settings, question);
    if (unsaved_.contains(key) || asked.contains(key)) continue;
    asked[key] = std::async(std::launch::async, [&, own = &question] {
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

  std::vector<remote::ChatAnswer> answers;
  answers.reserve(request.questions.size());
  for (const remote::ChatQuestion& question : request.questions)
    answers.push_back(unsaved_.at(question_key(request.settings, question)));
  for (const remote::ChatQuestion& question : request.questions)
    unsaved_.erase(question_key(request.settings, question));
  return answers;
}

}  // namespace patchsweep::jobs
