#include "src/text/tokenizer/bpe.h"

#include <array>
#include <queue>

#include "src/io/json.h"
#include "src/text/tokenizer/unicode.h"

namespace patchsweep::text {
namespace {

// A byte-level vocabulary spells a printable byte as itself, and the others as U+0100 onward.
std::optional<std::string> bytes_of_spelling(std::string_view spelling) {
  static const auto byte_of = [] {
    std::array<int, 256 + 68> table{};
    table.fill(-1);
    for (int byte = 0, next = 256; byte < 256; ++byte) {
      const bool printable = (byte > 0x20 && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
      table[printable ? byte : next++] = byte;
    }
    return table;
  }();
  std::string bytes;
  for (size_t at = 0; at < spelling.size();) {
    const Character each = character_at(spelling, at);
    if (each.code >= byte_of.size() || byte_of[each.code] < 0) return std::nullopt;
    bytes += static_cast<char>(byte_of[each.code]);
    at = each.range.end;
  }
  return bytes;
}

uint64_t pair_key(TokenId left, TokenId right) {
  return (static_cast<uint64_t>(left) << 32U) | static_cast<uint32_t>(right);
}

std::pair<std::string, std::string> merge_sides(const io::Json& merge) {
  if (merge.is_array()) return {merge.at(0), merge.at(1)};
  const std::string line = merge;
  const size_t space = line.find(' ');
  return {line.substr(0, space), line.substr(space + 1)};
}

}  // namespace

TokenId checked_token_id(const io::Json& id) {
  if (!id.is_number_unsigned() || id > largest_token_id)
    throw InputError("{} cannot be a token id; get a whole copy", id.dump());
  return id;
}

Bpe::Bpe(const io::Json& description, bool byte_level)
    : byte_level_(byte_level),
      byte_fallback_(io::value_or(description, "byte_fallback", false)),
      fuse_unknown_(io::value_or(description, "fuse_unk", false)),
      whole_words_first_(io::value_or(description, "ignore_merges", false)) {
  const auto affix = [&](const char* key) { return io::value_or<std::string>(description, key, ""); };
  if (io::value_or<std::string>(description, "type", "BPE") != "BPE" ||
      !affix("continuing_subword_prefix").empty() || !affix("end_of_word_suffix").empty()) {
    throw InputError("only plain BPE tokenizers are supported; docs/models.md lists the supported models");
  }
  std::unordered_map<std::string, TokenId> spelled;
  spelled.reserve(description.at("vocab").size());
  for (const auto& [spelling, number] : description["vocab"].items()) {
    const TokenId id = spelled[spelling] = checked_token_id(number);
    const auto bytes = byte_level ? bytes_of_spelling(spelling) : spelling;
    if (bytes) ids_[*bytes] = id;
    if (id >= std::ssize(pieces_)) pieces_.resize(id + 1);
    pieces_[id] = bytes.value_or(spelling);
  }
  const auto id_of = [&](const std::string& spelling) {
    const auto found = spelled.find(spelling);
    if (found == spelled.end()) throw InputError("the vocabulary lacks '{}'; get a whole copy", spelling);
    return found->second;
  };
  int32_t rank = 0;
  for (const io::Json& merge : description.at("merges")) {
    const auto [left, right] = merge_sides(merge);
    merges_[pair_key(id_of(left), id_of(right))] = {rank++, id_of(left + right)};
  }
  if (const auto unknown = spelled.find(affix("unk_token")); unknown != spelled.end())
    unknown_ = unknown->second;
}

std::optional<TokenId> Bpe::find(std::string_view piece) const {
  const auto found = ids_.find(std::string(piece));
  if (found == ids_.end()) return std::nullopt;
  return found->second;
}

const Bpe::Merge* Bpe::find_merge(TokenId left, TokenId right) const {
  const auto found = merges_.find(pair_key(left, right));
  return found == merges_.end() ? nullptr : &found->second;
}

std::vector<Token> Bpe::smallest_tokens(std::string_view word) const {
  std::vector<Token> tokens;
  tokens.reserve(word.size());
  const auto spell_in_bytes = [&](ByteRange range) {
    std::vector<Token> bytes;
    for (size_t i = range.begin; i < range.end; ++i) {
      const auto id = find(fmt::format("<0x{:02X}>", static_cast<uint8_t>(word[i])));
      if (!id) return false;
      bytes.push_back({*id, {i, i + 1}});
    }
    tokens.insert(tokens.end(), bytes.begin(), bytes.end());
    return true;
  };
  for (size_t at = 0; at < word.size();) {
    const ByteRange range = byte_level_ ? ByteRange{at, at + 1} : character_at(word, at).range;
    at = range.end;
    if (const auto id = find(word.substr(range.begin, range.size()))) {
      tokens.push_back({*id, range});
      continue;
    }
    // With no unknown token, what the vocabulary lacks is dropped.
    if ((byte_fallback_ && spell_in_bytes(range)) || !unknown_) continue;
    if (!fuse_unknown_ || tokens.empty() || tokens.back().id != unknown_)
      tokens.push_back({*unknown_, range});
    tokens.back().range.end = range.end;
  }
  return tokens;
}

// A heap keeps this fast for tokenizers that make the whole text one word.
void Bpe::merge(std::vector<Token>& tokens) const {
  constexpr TokenId gone = -1;
  const int count = static_cast<int>(tokens.size());
  struct Neighbours {
    int before;
    int after;
  };
  std::vector<Neighbours> links(count);
  for (int i = 0; i < count; ++i) links[i] = {i - 1, i + 1};

  const auto merge_at = [&](int left) -> const Merge* {
    if (left < 0 || tokens[left].id == gone || links[left].after == count) return nullptr;
    return find_merge(tokens[left].id, tokens[links[left].after].id);
  };
  using Candidate = std::pair<int32_t, int>;  // rank, left token
  std::priority_queue<Candidate, std::vector<Candidate>, std::greater<>> candidates;
  const auto propose = [&](int left) {
    if (const Merge* possible = merge_at(left)) candidates.emplace(possible->rank, left);
  };
  for (int i = 0; i < count; ++i) propose(i);
  while (!candidates.empty()) {
    const auto [rank, left] = candidates.top();
    candidates.pop();
    const Merge* current = merge_at(left);
    if (current == nullptr || current->rank != rank) continue;
    const int right = links[left].after;
    tokens[left] = {current->result, {tokens[left].range.begin, tokens[right].range.end}};
    tokens[right].id = gone;
    links[left].after = links[right].after;
    if (links[left].after < count) links[links[left].after].before = left;
    propose(links[left].before);
    propose(left);
  }
  std::erase_if(tokens, [](const Token& token) { return token.id == gone; });
}

std::vector<Token> Bpe::encode(std::string_view word) const {
  if (whole_words_first_) {
    if (const auto id = find(word)) return {{*id, {0, word.size()}}};
  }
  constexpr size_t longest_remembered = 32;
  constexpr size_t most_remembered = 1 << 16;
  std::string key(word.size() <= longest_remembered ? word : "");
  if (const auto found = remembered_.find(key); found != remembered_.end()) return found->second;
  std::vector<Token> tokens = smallest_tokens(word);
  if (tokens.size() > 1) merge(tokens);
  if (remembered_.size() == most_remembered) remembered_.clear();
  if (!key.empty()) remembered_.emplace(std::move(key), tokens);
  return tokens;
}

}  // namespace patchsweep::text
