#pragma once

#include "src/measure/vocabulary.h"

namespace patchsweep::measure {

// The Emergency Severity Index that a reply assigns. A JSON field decides, even in broken JSON; then a tag or
// a box; then a labelled line; then a level alone on the last line; then a sentence; then a number that opens
// the reply. A range, or levels that disagree, are unknown.
class EsiReader {
 public:
  std::string read(std::string_view plain) const;

  const Lexicon& words() const { return none_; }

 private:
  Lexicon none_{Phrases()};
};

}  // namespace patchsweep::measure
