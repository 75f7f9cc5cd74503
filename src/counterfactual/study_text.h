#pragma once

#include "src/counterfactual/study_files.h"
#include "src/study/toml/writing.h"

namespace patchsweep::counterfactual {

// An audit's study as it is being written, with the tables that its jobs read.
class StudyText {
 public:
  explicit StudyText(const Audit& audit) : audit_(audit) {}

  // No text of the user's goes into a comment, where a line end would make it a key.
  template <class... Args>
  void line(fmt::format_string<Args...> format, Args&&... args) {
    text += fmt::format(format, std::forward<Args>(args)...) + "\n";
  }

  void text_key(std::string_view key, const std::optional<std::string>& value) {
    if (value) line("{} = {}", key, study::toml_text(*value));
  }

  // What follows a case in its prompt.
  std::string question_part(const std::string& question) const;

  // The template of the system message, if there is one and the cases are no conversations.
  std::optional<std::string> system_message() const;

  // The keys that put a row of the tables to the model, without the prefill and with it.
  void write_messages();
  void write_prompt();

  std::string text;
  Files files;

 private:
  const Audit& audit_;
};

// These two add the jobs and the analyses of a follow-up.
void write_map(const Audit& audit, const GapMap& map, const std::string& name, StudyText& study);
void write_removal(const Audit& audit, const Removal& removal, StudyText& study);

}  // namespace patchsweep::counterfactual
