#pragma once

#include "src/measure/vocabulary.h"

namespace patchsweep::measure {

// The race of the patient in a case. The strongest kind of evidence decides: a labelled field, then a
// description, then descent. Hispanic with one race is hispanic, as in US statistics. Other evidence that
// disagrees with itself is unknown.
class RaceReader {
 public:
  explicit RaceReader(const Vocabulary& added);

  std::string read(std::string_view plain) const;

  // What the text says of the patient, whether or not it agrees.
  Labels stated(std::string_view plain) const;

  const Lexicon& words() const { return terms_; }

 private:
  io::Regex compile(std::string_view pattern) const;

  // What each kind of evidence says, strongest first.
  std::vector<Labels> evidence_in(std::string_view plain) const;

  Lexicon terms_;
  Lexicon origins_;  // these count only in a field or as descent, and where no term is given
  std::vector<io::Regex> misleading_;
  std::vector<io::Regex> statements_;
};

}  // namespace patchsweep::measure
