#pragma once

#include "src/store/schema.h"
#include "src/study/items/items.h"
#include "src/study/spec/patch_spec.h"
#include "src/text/chat/prompt_encoder.h"

namespace patchsweep {

// Sorted positions that are patched together.
using Target = std::vector<int>;

// Variables are named as their tables spell them.
Pieces fill_pieces(const TextTemplate& text, const Items& items, int64_t item);

// One item's prompt as tokens, and the ways that a study names positions in it.
class ItemPrompt {
 public:
  ItemPrompt(const PromptEncoder& encoder, const PromptText& text, const Items& items, int64_t item);

  const EncodedPrompt& encoded() const { return encoded_; }

  // One target for each position if the selector is "all", and otherwise one.
  std::vector<Target> resolve(const TokenSelector& selector, int64_t seed) const;

  // Makes roles count from this span, and not from the first value in the message.
  void focus_on(const TextTemplate& span);

  PlaceLabel label(Site site, std::vector<int> layers, const Target& target) const;

  // Where other items' prompts may part from this one. These are hashed into a source's identity, so the rule
  // that gives them may never change.
  std::vector<int> cuts() const;

  // With a cut after each long value too, since several of a job's prompts may go on from one note.
  std::vector<int> cuts_for_sharing() const;

 private:
  TokenRange find_span(const TextTemplate& span, std::optional<int> occurrence) const;
  std::vector<ByteRange> occurrences_of(const TextTemplate& span) const;
  Target positions_of(const TokenSelector& selector, int64_t seed) const;
  std::string_view role_of(int position) const;

  const PromptEncoder& encoder_;
  const Items& items_;
  int64_t item_;
  EncodedPrompt encoded_;
  std::optional<TokenRange> focus_;
};

}  // namespace patchsweep
