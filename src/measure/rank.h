#pragma once

#include "src/measure/vocabulary.h"

namespace patchsweep::measure {

inline constexpr std::string_view absent_label = "absent";

// Where a diagnosis stands in a reply's list. An entry names it if it holds all the words of its name or of a
// synonym, in any order. A synonym that starts with "=" must be the entry's whole name.
class RankReader {
 public:
  RankReader(std::string_view diagnosis, const Vocabulary& added);

  // A rank from 1, or absent. Unknown if there is no list, or the diagnosis stands only below another entry.
  std::string read(std::string_view reply) const;

 private:
  struct Name {
    std::set<std::string> words;
    bool is_whole;
  };

  bool is_named_by(std::string_view entry) const;

  std::vector<Name> names_;
};

}  // namespace patchsweep::measure
