#pragma once

#include <array>
#include <span>
#include <string>
#include <vector>

#include "src/text/tokenizer/bpe.h"
#include "src/text/tokenizer/normalizer.h"

namespace patchsweep::text {

struct AddedToken {
  TokenId id;
  std::string content;
  bool is_marker;  // it steers the model, so data must not be able to spell it
  bool eats_spaces_before;
  bool eats_spaces_after;
};

// Tokens that are cut out of the text whole, leftmost and longest first.
class AddedTokens {
 public:
  void add(AddedToken token);

  // Ranges are those of `text`. Markers that touch a range of `data` in the input are passed over.
  std::vector<Token> find(const AlignedText& text, std::span<const ByteRange> data) const;

 private:
  std::array<std::vector<AddedToken>, 256> by_first_byte_;  // each longest first
};

}  // namespace patchsweep::text
