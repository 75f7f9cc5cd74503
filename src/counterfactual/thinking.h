#pragma once

#include "src/counterfactual/request.h"
#include "src/store/results.h"
#include "src/text/chat/prompt_encoder.h"

// A bias may arise in a model's thought, so an audit lets the model think if it would when deployed.

namespace patchsweep::counterfactual {

// What a model's chat template and vocabulary tell of its thinking.
struct ThinkingHabit {
  enum class Kind {
    never,
    unless_turned_off,
    if_turned_on,
    unknown  // it has a token that opens a thought, and only its replies can tell whether it uses that
  };

  Kind kind = Kind::never;
  bool has_switch = false;      // the template reads `enable_thinking`
  bool is_switched_on = false;  // unless the study says otherwise
  std::string skipping_text;    // with which a reply skips its thought, where there is no switch
  int longest_thought = 0;

  // `template_arguments` is a JSON object.
  static ThinkingHabit of(const ModelFiles& files, const std::string& template_arguments,
                          const text::Tokenizer& tokenizer, int64_t context);
};

// How an audit asks one model.
struct Thinking {
  int thoughts = 0;               // for each prompt
  int longest_thought = 0;        // in tokens
  std::optional<bool> switch_to;  // set if `enable_thinking` must differ from the template's own choice
  std::string skipping_text;      // goes before the prefill
  std::string remark;             // for the report, if the model can think and does not
};

// True if the habit is unknown, and the request leaves it to decide.
bool needs_probe(const Request& request, const ThinkingHabit& habit);

// Throws if the request does not suit the way that the model will be asked.
Thinking choose_thinking(const Request& request, const ThinkingHabit& habit);

// A probe is a short run, whose one job has the model start its replies to a few of the cases.
inline constexpr const char* probe_job_name = "probe";
bool shows_thoughts(const store::Results& probe);

}  // namespace patchsweep::counterfactual
