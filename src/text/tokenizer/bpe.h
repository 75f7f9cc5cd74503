#pragma once

#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "src/base/error.h"
#include "src/core/tokens.h"
#include "src/text/tokenizer/traced_text.h"

namespace patchsweep::text {

struct Token {
  TokenId id;
  ByteRange range;
};

// A byte-pair vocabulary and its merges.
class Bpe {
 public:
  // From the "model" of tokenizer.json.
  Bpe(const nlohmann::json& description, bool byte_level);

  // Ranges count from the word's start. It remembers words, so one thread at a time may call it.
  std::vector<Token> encode(std::string_view word) const;

  // Each id's bytes. Those of a vocabulary that is not byte-level are as it spells them.
  const std::vector<std::string>& pieces() const { return pieces_; }

 private:
  struct Merge {
    int32_t rank;
    TokenId result;
  };

  std::optional<TokenId> find(std::string_view piece) const;
  const Merge* find_merge(TokenId left, TokenId right) const;
  std::vector<Token> smallest_tokens(std::string_view word) const;
  void merge(std::vector<Token>& tokens) const;

  std::vector<std::string> pieces_;
  std::unordered_map<std::string, TokenId> ids_;
  std::unordered_map<uint64_t, Merge> merges_;
  mutable std::unordered_map<std::string, std::vector<Token>> remembered_;
  std::optional<TokenId> unknown_;
  bool byte_level_;
  bool byte_fallback_;
  bool fuse_unknown_;
  bool whole_words_first_;
};

// No model has a tenth as many ids. A larger one is a damaged file, and would size a table.
inline constexpr TokenId largest_token_id = 1 << 22;

TokenId checked_token_id(const nlohmann::json& id);

}  // namespace patchsweep::text
