#include "src/io/encoding.h"

#include <iconv.h>

#include <algorithm>
#include <cstdint>

#include "src/base/error.h"

namespace patchsweep {
namespace {

struct Sequence {
  size_t length;  // of the character, or of the longest start of one
  bool whole;
};

// Table 3-7 of the Unicode standard: the second byte's range depends on the first.
Sequence first_sequence(std::string_view bytes) {
  const auto lead = static_cast<uint8_t>(bytes[0]);
  if (lead < 0x80) return {1, true};
  if (lead < 0xC2 || lead > 0xF4) return {1, false};
  const size_t length = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
  uint8_t low = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
  uint8_t high = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
  for (size_t i = 1; i < length; ++i, low = 0x80, high = 0xBF) {
    if (i == bytes.size()) return {i, false};
    const auto next = static_cast<uint8_t>(bytes[i]);
    if (next < low || next > high) return {i, false};
  }
  return {length, true};
}

std::string convert(std::string bytes, const char* encoding) {
  iconv_t converter = iconv_open("UTF-8", encoding);
  if (reinterpret_cast<intptr_t>(converter) == -1) throw Error("this system cannot read {}", encoding);
  std::string text(3 * bytes.size(), '\0');
  char* in = bytes.data();
  char* out = text.data();
  size_t in_left = bytes.size();
  size_t out_left = text.size();
  iconv(converter, &in, &in_left, &out, &out_left);
  iconv_close(converter);
  if (in_left > 0) {
    throw InputError("byte {} is neither UTF-8 nor {}; save the file as UTF-8", bytes.size() - in_left,
                     encoding);
  }
  text.resize(text.size() - out_left);
  return text;
}

// Null for UTF-8. Without a mark, UTF-16 shows in the zero byte of a first character that is ASCII.
const char* guess_encoding(std::string_view bytes) {
  if (bytes.size() >= 2) {
    if (bytes.starts_with("\xFF\xFE") || (bytes[0] != 0 && bytes[1] == 0)) return "UTF-16LE";
    if (bytes.starts_with("\xFE\xFF") || (bytes[0] == 0 && bytes[1] != 0)) return "UTF-16BE";
  }
  return is_utf8(bytes) ? nullptr : "WINDOWS-1252";
}

void unify_line_ends(std::string& text) {
  size_t kept = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] != '\r') {
      text[kept++] = text[i];
    } else if (i + 1 == text.size() || text[i + 1] != '\n') {
      text[kept++] = '\n';
    }
  }
  text.resize(kept);
}

}  // namespace

bool is_utf8(std::string_view bytes) {
  while (!bytes.empty()) {
    const Sequence sequence = first_sequence(bytes);
    if (!sequence.whole) return false;
    bytes.remove_prefix(sequence.length);
  }
  return true;
}

std::string repair_utf8(std::string_view bytes) {
  std::string text;
  while (!bytes.empty()) {
    const Sequence sequence = first_sequence(bytes);
    text += sequence.whole ? bytes.substr(0, sequence.length) : "\uFFFD";
    bytes.remove_prefix(sequence.length);
  }
  return text;
}

std::string decode_text(std::string bytes) {
  if (bytes.starts_with("PK\x03\x04") || bytes.starts_with("\xD0\xCF\x11\xE0")) {
    throw InputError("this is a workbook or an archive, not text; save it as CSV");
  }
  const char* encoding = guess_encoding(bytes);
  std::string text = encoding == nullptr ? std::move(bytes) : convert(std::move(bytes), encoding);
  constexpr std::string_view byte_order_mark = "\uFEFF";
  if (text.starts_with(byte_order_mark)) text.erase(0, byte_order_mark.size());
  unify_line_ends(text);
  if (const size_t zero = text.find('\0'); zero != std::string::npos) {
    throw InputError("line {} holds a zero byte, so this is not text; save it as UTF-8",
                     1 + std::ranges::count(text.substr(0, zero), '\n'));
  }
  return text;
}

std::string read_text(const fs::path& path, int64_t most_bytes) {
  std::string bytes = read_file(path, most_bytes);
  return at_place(path.string(), [&] { return decode_text(std::move(bytes)); });
}

}  // namespace patchsweep
