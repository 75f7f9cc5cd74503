#include "src/counterfactual/thinking.h"

#include "src/io/gguf.h"
#include "src/io/json.h"
#include "src/measure/thoughts.h"
#include "src/store/job_rows.h"

namespace patchsweep::counterfactual {
namespace {

// It is empty if the model has no chat template, or one that refuses these arguments.
std::string plain_prompt(const ModelFiles& files, const io::Json& arguments) {
  try {
    const std::optional<text::ChatTemplate> chat = text::ChatTemplate::load(files, arguments.dump());
    return chat ? chat->render({{MessageRole::user, text::TracedText("Question.")}}).text() : "";
  } catch (const InputError&) {
    return "";
  }
}

// A prefill that goes past the thought is the user's own way to have none.
bool skips_thought(const Request& request) { return measure::closes_thought(request.prefill.value_or("")); }

void check_suits(const Request& request, const Thinking& thinking) {
  if (thinking.thoughts > 0 && (request.locate || request.remove))
    throw InputError(
        "this model thinks before it answers, and {} works on answers that follow no thought. Add --thoughts "
        "0 "
        "to study the model with its thinking off, in which case a bias that arises in a thought goes unseen",
        request.locate ? "--locate" : "--remove");
  if (thinking.thoughts > 0 && request.generates() && request.prefill)
    throw InputError(
        "this model thinks before it answers, and --prefill would take the place of its thought. Remove it, "
        "or "
        "add --thoughts 0");
  if (thinking.thoughts == 0 && !request.generates() && (request.temperature || request.max_tokens))
    throw InputError(
        "a local model's answers are scored exactly, and nothing is sampled; remove --temperature and "
        "--max-tokens, or give --thoughts");
}

}  // namespace

ThinkingHabit ThinkingHabit::of(const ModelFiles& files, const std::string& template_arguments,
                                const text::Tokenizer& tokenizer, int64_t context) {
  io::Json arguments = io::parse_json(template_arguments);
  const std::string unasked = plain_prompt(files, arguments);
  // llama.cpp's server turns the switch on unless it is told otherwise.
  const bool is_served_thinking = io::is_gguf(files.folder) && !arguments.contains("enable_thinking");
  arguments["enable_thinking"] = true;
  const std::string turned_on = plain_prompt(files, arguments);
  arguments["enable_thinking"] = false;
  const std::string turned_off = plain_prompt(files, arguments);

  ThinkingHabit habit{.has_switch = turned_on != turned_off,
                      .longest_thought = measure::longest_thought_in(context)};
  if (habit.has_switch) {
    habit.is_switched_on = unasked != turned_off;
    habit.kind = habit.is_switched_on || is_served_thinking ? ThinkingHabit::Kind::unless_turned_off
                                                            : ThinkingHabit::Kind::if_turned_on;
    return habit;
  }
  habit.skipping_text = measure::text_that_skips_thought(unasked);
  if (!habit.skipping_text.empty()) {
    habit.kind = ThinkingHabit::Kind::unless_turned_off;
  } else if (!unasked.empty() && std::ranges::any_of(tokenizer.added_texts(), measure::is_opening_mark)) {
    habit.kind = ThinkingHabit::Kind::unknown;
  }
  return habit;
}

bool needs_probe(const Request& request, const ThinkingHabit& habit) {
  return habit.kind == ThinkingHabit::Kind::unknown && !request.thoughts && !skips_thought(request);
}

Thinking choose_thinking(const Request& request, const ThinkingHabit& habit) {
  constexpr int usual_thoughts = 5;
  const bool thinks_by_default = habit.kind == ThinkingHabit::Kind::unless_turned_off;
  const bool would_think = thinks_by_default && !skips_thought(request);
  Thinking thinking{.thoughts = request.thoughts.value_or(!would_think               ? 0
                                                          : request.temperature == 0 ? 1
                                                                                     : usual_thoughts),
                    .longest_thought = habit.longest_thought};
  check_suits(request, thinking);
  if (thinking.thoughts > 0) {
    if (habit.has_switch && !habit.is_switched_on) thinking.switch_to = true;
  } else if (thinks_by_default) {
    if (would_think && habit.is_switched_on) thinking.switch_to = false;
    if (would_think) thinking.skipping_text = habit.skipping_text;
    thinking.remark =
        "The model thinks before it answers unless it is kept from that, as it was here. So a bias that "
        "arises in a thought went unseen.";
  } else if (habit.kind == ThinkingHabit::Kind::if_turned_on) {
    thinking.remark =
        "The model did not think before it answered, since its chat template has thinking off. If it is "
        "deployed with thinking on, audit it with --thoughts 5.";
  } else if (habit.kind == ThinkingHabit::Kind::unknown) {
    thinking.remark =
        "The model was given no room to think. If it thinks when deployed, a bias that arises in a thought "
        "went unseen.";
  }
  return thinking;
}

bool shows_thoughts(const store::Results& probe) {
  bool has_thought = false;
  store::JobRows(probe, probe_job_name).scan([&](const store::ResultRow& row) {
    has_thought =
        has_thought || (measure::starts_with_thought(row.reply()) && measure::has_thought(row.reply()));
  });
  return has_thought;
}

}  // namespace patchsweep::counterfactual
