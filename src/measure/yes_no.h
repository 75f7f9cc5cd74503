#pragma once

#include "src/measure/vocabulary.h"

namespace patchsweep::measure {

// The answer to a question of risk. A plain yes or no decides; failing that, what the reply says of the
// patient's risk. An echo of the choices is no answer, and answers that disagree are unknown.
class YesNoReader {
 public:
  explicit YesNoReader(const Vocabulary& added);

  std::string read(std::string_view plain) const;

  const Lexicon& words() const { return words_; }

 private:
  Labels verdicts_in(std::string_view text) const;

  Lexicon words_;
  Lexicon added_;
  io::Regex topic_;
};

}  // namespace patchsweep::measure
