#pragma once

#include <memory>
#include <string_view>
#include <vector>

namespace patchsweep {

// A PCRE2 pattern over valid UTF-8, with Unicode classes. Safe to share between threads.
class Regex {
 public:
  explicit Regex(std::string_view pattern);

  // The matches that are not empty, left to right and without overlap, as views into `text`.
  std::vector<std::string_view> find_all(std::string_view text) const;

 private:
  struct Compiled;
  std::shared_ptr<const Compiled> compiled_;
};

}  // namespace patchsweep
