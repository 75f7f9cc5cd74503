#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>

// A reasoning model thinks before it answers, and each family marks its thoughts in its own way.

namespace patchsweep::measure {

// The tokens that a thought may take, unless the user sets a limit. It gets at most half of the context.
inline constexpr int usual_longest_thought = 4096;
inline int longest_thought_in(int64_t context) {
  return static_cast<int>(std::min<int64_t>(usual_longest_thought, context / 2));
}

// What a reply says outside its thoughts. A thought that is never closed runs to the end of the reply, and
// one that is never opened began with the reply.
std::string without_thoughts(std::string_view reply);

// True if a prompt ends by opening a thought, so that the reply starts within one.
bool ends_by_opening_thought(std::string_view prompt);

// The mark with which it does so, or else nothing.
std::string_view opening_at_end_of(std::string_view prompt);

// True if a reply starts with the mark that opens a thought.
bool starts_with_thought(std::string_view reply);

// True if the whole text is a mark that opens a thought, as one token of a vocabulary may be.
bool is_opening_mark(std::string_view text);

// True if a text holds a mark that closes a thought.
bool closes_thought(std::string_view text);

// The same, but if `start` holds a mark that opens a thought, only that family's closing mark counts. Some
// families close a thought with plain words, which another family's thought may well use.
bool closes_thought_begun_in(std::string_view start, std::string_view text);

// True if a text holds nothing but spaces and the marks that some families put before the answer.
bool says_nothing(std::string_view text);

// True if a reply has a thought with any words in it. Some models open one only to close it at once.
bool has_thought(std::string_view reply);

// What a reply must start with if the model is to answer at once. It is empty unless the prompt leaves a
// thought open, or awaits one of gpt-oss's channels.
std::string text_that_skips_thought(std::string_view prompt);

// True if a reply has no marks of a thought, but opens as thoughts do. A server that lets the chat template
// open the thought returns such a text when max_tokens cuts the thought off.
bool is_unmarked_thought(std::string_view reply);

}  // namespace patchsweep::measure
