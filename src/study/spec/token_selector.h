#pragma once

#include <optional>
#include <vector>

#include "src/study/items/text_template.h"

namespace patchsweep::study {

// No position, layer or head is farther from 0.
inline constexpr int farthest = 1 << 24;

inline bool says_all(const Setting& setting) { return setting.is<std::string>() && setting.text() == "all"; }

// One element of a `tokens` list: a way to find positions in a prompt.
struct TokenSelector {
  enum class Kind { all, position, span, random, together, onward, last };  // the last is after any prefill

  Kind kind = Kind::all;
  std::string place;
  int position = 0;
  TextTemplate span;
  TextTemplate index;  // of a token in the span; may come from a variable
  std::optional<int> occurrence;
  double share = 0;
  std::vector<TokenSelector> members;  // for `onward`, the one where it starts

  std::vector<const TextTemplate*> templates() const;

  // Runs store this text and hash it, so it may never change. Messages use `describe`, which may.
  std::string stored_id() const;
  std::string describe() const { return stored_id(); }
};

TokenSelector parse_selector(const Setting& setting);
std::vector<TokenSelector> parse_tokens(const Setting& setting);

}  // namespace patchsweep::study
