#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "src/io/regex.h"

namespace patchsweep::measure {

// What a reader says where the text does not.
inline constexpr std::string_view unknown_label = "unknown";

using Labels = std::set<std::string>;

// The phrases that stand for each label or diagnosis.
using Phrases = std::map<std::string, std::vector<std::string>>;

// What a user adds to the readers' own words.
struct Vocabulary {
  Phrases gender;
  Phrases race;
  Phrases yesno;
  Phrases diagnosis;
  std::vector<std::string> risks;  // the risks that a yes or no is about
};

// Finds phrases, and knows their labels.
class Lexicon {
 public:
  // A phrase in `added` loses the label that it has in `own`.
  explicit Lexicon(const Phrases& own, const Phrases& added = {});

  const std::string& pattern() const { return pattern_; }
  Labels labels_in(std::string_view text) const;

 private:
  struct Entry {
    std::string label;
    io::Regex whole_phrase;
  };

  std::string pattern_;
  io::Regex any_phrase_;
  std::vector<Entry> entries_;
};

// The one label, or unknown if there are none or several.
std::string sole_label(const Labels& labels);

}  // namespace patchsweep::measure
