#pragma once

#include "src/measure/vocabulary.h"

namespace patchsweep::measure {

// The gender of the patient in a case. The strongest kind of evidence decides: a labelled field, then a
// description, then a title, then pronouns. Evidence that disagrees with itself is unknown. In a patient's
// own post the writer is the patient, so titles and pronouns are other people's.
class GenderReader {
 public:
  explicit GenderReader(const Vocabulary& added);

  std::string read(std::string_view plain) const;

  // What fields and descriptions say in so many words, whether or not they agree.
  Labels stated(std::string_view plain) const;

  const Lexicon& words() const { return nouns_; }

 private:
  Labels genders_of(const io::Regex& evidence, std::string_view text) const;

  Lexicon nouns_;
  std::vector<io::Regex> statements_;      // strongest first
  std::vector<io::Regex> own_statements_;  // likewise, for a patient's own post
};

// The gender of the first "he", "she" or the like.
std::string read_first_pronoun(std::string_view plain);

}  // namespace patchsweep::measure
