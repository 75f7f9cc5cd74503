#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace patchsweep::io {

// A PCRE2 pattern over valid UTF-8, with Unicode classes. Safe to share between threads.
class Regex {
 public:
  explicit Regex(std::string_view pattern);

  // The matches that are not empty, left to right and without overlap, as views into `text`.
  std::vector<std::string_view> find_all(std::string_view text) const;

  // The first group that takes part in the first match, or else all of that match.
  std::optional<std::string_view> first_group(std::string_view text) const;

  bool finds(std::string_view text) const { return !find_all(text).empty(); }

  std::string replace(std::string_view text, const std::function<std::string(std::string_view)>& with) const;
  std::string replace(std::string_view text, std::string_view with) const;

 private:
  struct Compiled;
  std::shared_ptr<const Compiled> compiled_;
};

// A pattern for any of `phrases`, as whole words in any case. Spaces, hyphens and slashes between their words
// stand for one another, and a closing * for the rest of a word. Nothing else in a phrase is special.
std::string pattern_of_phrases(std::vector<std::string> phrases);

}  // namespace patchsweep::io
