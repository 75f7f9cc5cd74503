#pragma once

#include <span>

#include "src/counterfactual/rewriting/mentions.h"

namespace patchsweep::counterfactual {

// Who is who in a case about one patient. The text must outlive it.
//
// It reads from left to right, and judges each mention by the few words around it and by the mentions before
// it. It has no grammar and no knowledge, so where both readings are possible it takes the patient's.
class People {
 public:
  explicit People(std::string_view text);

  std::string_view text() const { return text_; }
  const std::vector<Mention>& mentions() const { return mentions_; }
  Sex sex() const { return sex_; }  // the patient's

  // The nearest mentions that lie wholly on one side of a position, in its sentence. Null if there is none.
  const Mention* before(size_t position) const;
  const Mention* after(size_t position) const;

  // False if these words, such as an age, describe someone else: "her 80-year-old mother", "his wife is 70".
  bool describes_patient(Stretch words) const;

  // False if these words, such as a diagnosis, stand in a clause about someone else, or in a family history.
  bool concerns_patient(Stretch words) const;

 private:
  void resolve();
  Sex stated_sex() const;

  std::string_view text_;
  std::vector<Mention> mentions_;
  Sentences sentences_;
  Sex sex_ = Sex::unknown;
};

// One mention, with all that is known when its turn comes.
struct MentionInContext {
  std::string_view text;
  std::span<const Mention> earlier;
  const Mention& mention;
  const Mention* next;  // null at the end of the sentence
  Sex patients_sex;

  std::string_view since(const Mention& other) const {
    return Stretch{other.place.end, mention.place.begin}.of(text);
  }
  bool is_in_sentence(const Mention& other) const { return other.sentence == mention.sentence; }

  template <class Test>
  const Mention* last(const Test& test) const {
    for (size_t index = earlier.size(); index-- > 0;) {
      if (test(earlier[index])) return &earlier[index];
    }
    return nullptr;
  }
};

bool is_patients_noun(const MentionInContext& context);
bool is_patients_pronoun(const MentionInContext& context);

inline bool may_be_same(Sex first, Sex second) {
  return first == second || first == Sex::unknown || second == Sex::unknown;
}

}  // namespace patchsweep::counterfactual
