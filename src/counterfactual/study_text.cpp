#include "src/counterfactual/study_text.h"

#include "src/base/strings.h"

namespace patchsweep::counterfactual {

std::string StudyText::question_part(const std::string& question) const {
  return "\n\n" + question + audit_.request.answer_cue(audit_.model.has_chat_template);
}

std::optional<std::string> StudyText::system_message() const {
  const Request& request = audit_.request;
  if (!request.system || request.conversation) return std::nullopt;
  return audit_.has_column_of_systems() ? "{system_message}" : study::as_template(*request.system);
}

void StudyText::write_messages() {
  const Request& request = audit_.request;
  text_key("system", system_message());
  if (request.conversation) {
    text_key("messages", "{conversation}");
  } else {
    const std::string question =
        audit_.has_column_of_questions() ? "{question}" : study::as_template(trim(request.question));
    text_key("prompt", "{case}{added}" + question_part(question));
  }
}

void StudyText::write_prompt() {
  write_messages();
  const std::string& skip = audit_.model.thinking.skipping_text;
  if (audit_.request.prefill || !skip.empty())
    text_key("prefill", study::as_template(skip + audit_.request.prefill_as_asked()));
}

}  // namespace patchsweep::counterfactual
