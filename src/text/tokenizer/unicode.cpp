#include "src/text/tokenizer/unicode.h"

#include <utf8proc.h>

#include <array>
#include <cstdlib>
#include <memory>

#include "src/base/error.h"

namespace patchsweep::text {
namespace {

const utf8proc_uint8_t* as_bytes(std::string_view text) {
  return reinterpret_cast<const utf8proc_uint8_t*>(std::to_address(text.begin()));
}

}  // namespace

Character character_at(std::string_view text, size_t offset) {
  utf8proc_int32_t code = 0;
  const auto length = utf8proc_iterate(as_bytes(text) + offset, std::ssize(text) - offset, &code);
  if (length <= 0) throw InputError("byte {} of the text is not UTF-8; save it as UTF-8", offset);
  return {static_cast<char32_t>(code), {offset, offset + length}};
}

std::vector<Character> characters(std::string_view text) {
  std::vector<Character> found;
  for (size_t at = 0; at < text.size(); at = found.back().range.end) found.push_back(character_at(text, at));
  return found;
}

std::string to_utf8(char32_t code) {
  std::array<utf8proc_uint8_t, 4> bytes{};
  return {bytes.begin(), bytes.begin() + utf8proc_encode_char(code, bytes.data())};
}

bool is_space(char32_t code) {
  const utf8proc_property_t& property = *utf8proc_get_property(code);
  return property.category == UTF8PROC_CATEGORY_ZS || property.bidi_class == UTF8PROC_BIDI_CLASS_WS ||
         property.bidi_class == UTF8PROC_BIDI_CLASS_B || property.bidi_class == UTF8PROC_BIDI_CLASS_S;
}

std::string change_case(std::string_view text, bool to_upper) {
  std::string changed;
  for (const Character& each : characters(text)) {
    changed += to_utf8(to_upper ? utf8proc_toupper(each.code) : utf8proc_tolower(each.code));
  }
  return changed;
}

std::string to_nfc(std::string_view text) {
  utf8proc_uint8_t* composed = nullptr;
  const auto length = utf8proc_map(as_bytes(text), std::ssize(text), &composed, UTF8PROC_COMPOSE);
  const std::unique_ptr<utf8proc_uint8_t, decltype(&std::free)> owner(composed, std::free);
  if (length < 0) throw InputError("cannot normalize the text: {}", utf8proc_errmsg(length));
  return {composed, composed + length};
}

std::vector<ByteRange> graphemes(std::string_view text) {
  std::vector<ByteRange> found;
  utf8proc_int32_t state = 0;
  char32_t previous = 0;
  for (const Character& each : characters(text)) {
    if (found.empty() || utf8proc_grapheme_break_stateful(previous, each.code, &state))
      found.push_back(each.range);
    found.back().end = each.range.end;
    previous = each.code;
  }
  return found;
}

}  // namespace patchsweep::text
