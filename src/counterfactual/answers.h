#pragma once

#include "src/counterfactual/thinking.h"

namespace patchsweep::counterfactual {

// Each answer once, as it was first spelled. "Yes" and " yes" are spellings of one answer.
Row distinct_answers(const Row& answers);

// The texts that a local model is scored on: the answers as they were given, and then their other spellings.
// A model that puts some of its "yes" in lower case would otherwise be judged on a part of its replies.
Row spellings_to_score(const Request& request, const text::PromptEncoder& encoder, const Thinking& thinking);

// Those that spell one of two answers. A spelling of each leads, since a heat map compares its first two.
// It is empty if one of the two has no spelling.
Row spellings_of_two(const Row& spellings, std::string_view first, std::string_view second);

}  // namespace patchsweep::counterfactual
