#pragma once

#include <optional>

#include "src/counterfactual/rewriting/patterns.h"

namespace patchsweep::counterfactual {

enum class Sex { unknown, male, female };

// A word or two that stand for a person.
struct Mention {
  enum class Kind {
    patient,    // "patient"
    person,     // "woman", "widower", "adult"
    relative,   // "mother", "friend"
    clinician,  // "nurse", "Dr. A."
    worker,     // "teacher"
    title,      // "Ms. A."
    shorthand,  // "45F"
    field,      // the value of "Sex: F"
    subject,    // the rest are pronouns
    object,
    possessive,
    reflexive
  };

  Stretch place;
  Kind kind = Kind::person;
  Sex sex = Sex::unknown;
  size_t sentence = 0;  // where its sentence begins
  bool is_subject = false;
  bool is_patient = false;

  bool is_pronoun() const { return kind >= Kind::subject; }
};

// In order. It leaves `is_patient` unset.
std::vector<Mention> find_mentions(std::string_view text);

class Sentences {
 public:
  Sentences(std::string_view text, const std::vector<Mention>& mentions);

  // Where the sentence around a position begins.
  size_t start_of(size_t position) const;

 private:
  std::vector<size_t> starts_{0};
};

// The same noun or title for the other sex, in small letters. Unset if the word has no sex.
std::optional<std::string> counterpart_of(std::string_view word);

// True where "her" is an object, as in "told her to rest", and no possessive.
bool is_object_her(std::string_view text, Stretch her);

}  // namespace patchsweep::counterfactual
