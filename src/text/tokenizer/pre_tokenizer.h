#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

#include "src/io/regex.h"
#include "src/text/tokenizer/normalizer.h"

namespace patchsweep::text {

// Cuts normalized text into words, which no token crosses.
class PreTokenizer {
 public:
  // From the "pre_tokenizer" of tokenizer.json, which may be null.
  explicit PreTokenizer(const nlohmann::json& description);

  // May first respell the spaces in `text`, or put one before it.
  std::vector<ByteRange> split(AlignedText& text) const;

  // True if the vocabulary spells bytes, not characters.
  bool is_byte_level() const { return byte_level_; }

 private:
  // What becomes of a pattern's matches.
  enum class Matches { isolated, removed, only_kept, joined_to_previous, joined_to_next };
  enum class LeadingSpace { never, first, always };

  struct Cut {
    io::Regex pattern;
    Matches matches;
  };

  void add(const nlohmann::json& description);
  void add_split(const nlohmann::json& description);
  static void apply(const Cut& cut, std::string_view text, ByteRange word, std::vector<ByteRange>& words);

  std::vector<Cut> cuts_;
  std::string space_ = " ";
  LeadingSpace leading_space_ = LeadingSpace::never;
  bool byte_level_ = false;
};

}  // namespace patchsweep::text
