#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "src/text/tokenizer/traced_text.h"

namespace patchsweep::text {

// All text here is valid UTF-8.
struct Character {
  char32_t code;
  ByteRange range;
};

Character character_at(std::string_view text, size_t offset);
std::vector<Character> characters(std::string_view text);
std::string to_utf8(char32_t code);

// As Python's str.isspace.
bool is_space(char32_t code);

std::string change_case(std::string_view text, bool to_upper);
std::string to_nfc(std::string_view text);

// User-perceived characters. NFC never reaches across their borders.
std::vector<ByteRange> graphemes(std::string_view text);

}  // namespace patchsweep::text
