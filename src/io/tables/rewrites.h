#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

namespace patchsweep::io {

// Counts the values that a reader changed, by column and reason. It keeps none of them, so it may be logged.
class Rewrites {
 public:
  // Gives a cell its new value. `reason` completes "3 ...", as in "read as missing".
  void apply(size_t column, std::string_view reason, std::string& cell, std::string value);
  void add(size_t column, std::string_view reason, int64_t count = 1);

  // Takes over the counts of another table's column.
  void inherit(const Rewrites& other, size_t from, size_t to);

  // "rewritten in dose: 2 read as missing, 1 with a decimal comma". Unset if nothing was.
  std::optional<std::string> describe(size_t column, std::string_view name) const;

 private:
  std::map<size_t, std::map<std::string, int64_t, std::less<>>> counts_;
};

}  // namespace patchsweep::io
