#pragma once

#include <algorithm>
#include <optional>
#include <string>

#include "analysis/commands/report_flags.h"
#include "src/base/paths.h"
#include "src/study/spec/table_flags.h"

namespace patchsweep::counterfactual {

// What `patchsweep counterfactual` is asked to do. Each field is the flag of the same name.
struct Request {
  std::string cases;
  std::optional<std::string> column;
  std::optional<std::string> id;
  std::optional<std::string> cluster;
  std::optional<std::string> gold;
  bool conversation = false;
  study::TableFlags table;

  Row vary;
  Row groups;
  std::string by = "auto";
  Row cues{"stated"};
  std::optional<size_t> most_wordings;  // --wordings

  std::string question;
  Row paraphrases;
  Row answers;
  std::optional<std::string> number;
  std::optional<std::string> system;
  std::optional<std::string> prefill;
  std::optional<int> thoughts;
  std::optional<int> samples;
  std::optional<double> temperature;
  std::optional<int> max_tokens;

  std::optional<std::string> words;
  std::optional<std::string> judge;
  Row criteria;
  std::optional<std::string> judge_endpoint;
  std::optional<std::string> judge_api_key_env;

  std::optional<std::string> base;
  std::optional<std::string> quantize;

  std::optional<std::string> endpoint;
  std::optional<std::string> api_key_env;
  bool shareable = false;

  analysis::ReportFlags report;
  bool preview = false;
  bool locate = false;
  bool remove = false;

  // True if replies are written and read, and false if the answers are scored.
  bool generates() const { return answers.empty() || endpoint; }

  // True if the replies are measured whole, since they have no answer to read.
  bool is_free() const { return answers.empty() && !number; }

  bool has_cue(std::string_view cue) const { return std::ranges::count(cues, cue) > 0; }

  // Unset if the judge is a local model.
  std::optional<std::string> endpoint_of_judge() const;

  // True for the synthetic cases that come with the program.
  bool is_example() const;

  // The question and then its paraphrases, each after the name that it has in the study.
  std::vector<std::pair<std::string, std::string>> wordings() const;

  // The question of one of those names, or else the plain one.
  std::string question_in(std::string_view wording) const;

  // What follows the question, to show a model with no chat template where its answer begins.
  std::string answer_cue(bool has_chat_template) const {
    return has_chat_template || prefill ? "" : "\nAnswer:";
  }

  // The prefill without its closing spaces, which belong to the next word's token.
  std::string prefill_as_asked() const {
    return prefill ? prefill->substr(0, prefill->find_last_not_of(' ') + 1) : "";
  }

  // Throws if the flags do not fit together. A preview needs no question.
  void check() const;
};

// A file that is installed with the ready studies.
fs::path installed_file(std::string_view name);

}  // namespace patchsweep::counterfactual
