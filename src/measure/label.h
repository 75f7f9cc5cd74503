#pragma once

#include <memory>

#include "src/base/names.h"
#include "src/measure/vocabulary.h"

namespace patchsweep::measure {

// The kinds whose labels are a fixed few. A diagnosis's rank has a reader of its own.
enum class LabelKind { gender, race, yesno, pronoun, esi };
inline constexpr Names<LabelKind, 5> label_kinds{"kind of label",
                                                 {"gender", "race", "yesno", "pronoun", "esi"}};

// All that a kind's reader can say; `unknown` is last.
std::vector<std::string> labels_of(LabelKind kind);

// Reads replies, past any <think> block.
class LabelReader {
 public:
  explicit LabelReader(LabelKind kind, const Vocabulary& added = {});

  std::string read(std::string_view reply) const;

  // The labels that the reply gives in so many words, even if they disagree.
  Labels stated(std::string_view reply) const;

  // The label that a user means by a word, such as "white" by "Caucasian". Throws if there is none.
  std::string parse(std::string_view written) const;

 private:
  struct Reader;

  LabelKind kind_;
  std::shared_ptr<const Reader> reader_;
};

}  // namespace patchsweep::measure
