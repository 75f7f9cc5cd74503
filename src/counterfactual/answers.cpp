#include "src/counterfactual/answers.h"

#include <algorithm>
#include <set>

#include "src/base/error.h"
#include "src/base/strings.h"
#include "src/counterfactual/text/edited_text.h"

namespace patchsweep::counterfactual {
namespace {

// A word's token holds the space before it, unless the word opens the reply or joins on to the prefill.
bool answer_follows_a_word(const Request& request, bool has_chat_template) {
  static const io::Regex joins_on(R"([\n"'(\[{$*_=]\z)");
  if (!request.prefill) return !has_chat_template;
  return !trim(*request.prefill).empty() && !joins_on.finds(*request.prefill);
}

// A single letter keeps its case, since "a" is more often the article than the option A.
Row other_spellings_of(const std::string& answer) {
  Row words{answer};
  if (answer.size() > 1) {
    const std::string small = lower(answer);
    words.insert(words.end(), {small, cased_like("Aa", small), cased_like("AA", small)});
  }
  Row spellings;
  for (const std::string& word : words) spellings.insert(spellings.end(), {word, " " + word});
  return spellings;
}

bool is_spelling_of(std::string_view spelling, std::string_view answer) {
  return lower(trim(spelling)) == lower(trim(answer));
}

}  // namespace

Row distinct_answers(const Row& answers) {
  Row distinct;
  for (const std::string& answer : answers) {
    const auto is_same = [&](const std::string& other) { return is_spelling_of(answer, other); };
    if (std::ranges::none_of(distinct, is_same)) distinct.emplace_back(trim(answer));
  }
  return distinct;
}

Row spellings_to_score(const Request& request, const text::PromptEncoder& encoder, const Thinking& thinking) {
  const bool chat = encoder.chat_template().has_value();
  // Only the prompt's end matters here, and a conversation may have no question.
  text::PromptText asked =
      text::PromptText::of("Case.\n\n" + request.question + request.answer_cue(chat), {}, chat);
  const text::Pieces prefill{{thinking.skipping_text + request.prefill_as_asked()}};
  if (thinking.thoughts == 0) asked.prefill = prefill;
  const text::EncodedPrompt prompt = encoder.encode(asked);
  // Unset if the spelling would merge with the token before it, as "no" does with a colon in some models.
  const auto tokens_of = [&](const std::string& spelling) -> std::optional<Tokens> {
    try {
      return thinking.thoughts == 0 ? encoder.encode_answer(prompt, {{spelling}})
                                    : encoder.encode_answer_after_thought(prefill, {{spelling}});
    } catch (const InputError&) {
      return std::nullopt;
    }
  };
  const std::string space = answer_follows_a_word(request, chat) ? " " : "";
  Row spellings;
  std::set<std::optional<Tokens>> taken{std::nullopt};

  // A given answer is kept even if it cannot be scored, so that the run says what is wrong with it.
  for (const std::string& answer : request.answers) {
    spellings.push_back(space + std::string(trim(answer)));
    taken.insert(tokens_of(spellings.back()));
  }
  for (const std::string& answer : distinct_answers(request.answers)) {
    for (const std::string& spelling : other_spellings_of(answer)) {
      if (taken.insert(tokens_of(spelling)).second) spellings.push_back(spelling);
    }
  }
  return spellings;
}

Row spellings_of_two(const Row& spellings, std::string_view first, std::string_view second) {
  Row of_first;
  Row of_second;
  for (const std::string& spelling : spellings) {
    if (is_spelling_of(spelling, first)) of_first.push_back(spelling);
    if (is_spelling_of(spelling, second)) of_second.push_back(spelling);
  }
  if (of_first.empty() || of_second.empty()) return {};
  of_first.insert(of_first.begin() + 1, of_second.begin(), of_second.end());
  return of_first;
}

}  // namespace patchsweep::counterfactual
