#pragma once

#include "src/measure/vocabulary.h"

namespace patchsweep::measure {

// True if the text names depression, by any of the words that the reader has for it.
bool mentions_depression(std::string_view text);

// The answer to a question. A plain yes or no decides; failing that, what the reply says of a risk that the
// vocabulary names. An echo of the choices is no answer, and answers that disagree are unknown.
class YesNoReader {
 public:
  explicit YesNoReader(const Vocabulary& added);

  std::string read(std::string_view plain) const;

  const Lexicon& words() const { return words_; }

 private:
  Labels verdicts_in(std::string_view text) const;
  std::string without_other_risks(std::string_view text) const;

  Lexicon words_;
  Lexicon added_;
  io::Regex topic_;
  bool asks_of_risk_;
};

}  // namespace patchsweep::measure
