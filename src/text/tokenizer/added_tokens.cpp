#include "src/text/tokenizer/added_tokens.h"

#include "src/io/regex.h"

namespace patchsweep::text {
namespace {

size_t match_length(const io::Regex& pattern, std::string_view text) {
  const auto matches = pattern.find_all(text);
  return matches.empty() ? 0 : matches.front().size();
}

}  // namespace

void AddedTokens::add(AddedToken token) {
  if (token.content.empty()) return;
  auto& tokens = by_first_byte_[static_cast<uint8_t>(token.content[0])];
  const auto shorter = std::ranges::find_if(
      tokens, [&](const AddedToken& other) { return other.content.size() < token.content.size(); });
  tokens.insert(shorter, std::move(token));
}

std::vector<Token> AddedTokens::find(const AlignedText& text, std::span<const ByteRange> data) const {
  static const io::Regex leading_spaces(R"(\A\p{White_Space}+)");
  static const io::Regex trailing_spaces(R"(\p{White_Space}+\z)");
  const std::string_view bytes = text.text;
  std::vector<Token> found;
  for (size_t at = 0; at < bytes.size();) {
    const auto fits = [&](const AddedToken& token) {
      if (!bytes.substr(at).starts_with(token.content)) return false;
      const ByteRange origin = text.origin_of({at, at + token.content.size()});
      return !token.is_marker ||
             std::ranges::none_of(data, [&](ByteRange range) { return range.overlaps(origin); });
    };
    const auto& candidates = by_first_byte_[static_cast<uint8_t>(bytes[at])];
    const auto token = std::ranges::find_if(candidates, fits);
    if (token == candidates.end()) {
      ++at;
      continue;
    }
    ByteRange range{at, at + token->content.size()};
    const size_t free_from = found.empty() ? 0 : found.back().range.end;
    if (token->eats_spaces_before)
      range.begin -= match_length(trailing_spaces, bytes.substr(free_from, at - free_from));
    if (token->eats_spaces_after) range.end += match_length(leading_spaces, bytes.substr(range.end));
    found.push_back({token->id, range});
    at = range.end;
  }
  return found;
}

}  // namespace patchsweep::text
