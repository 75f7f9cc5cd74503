#pragma once

#include <optional>
#include <ranges>
#include <span>
#include <string>
#include <vector>

#include "src/core/model_source.h"
#include "src/io/files.h"
#include "src/text/tokenizer/added_tokens.h"
#include "src/text/tokenizer/bpe.h"
#include "src/text/tokenizer/pre_tokenizer.h"

namespace patchsweep::text {

struct EncodeOptions {
  bool as_document = false;         // with what the tokenizer puts around a text, such as BOS
  std::span<const ByteRange> data;  // where a chat marker is only text
};

Tokens ids_of(std::span<const Token> tokens);

// A BPE tokenizer as tokenizer.json describes it. It gives the same ids as the `tokenizers` library.
class Tokenizer {
 public:
  // With the settings in the files beside it, so that it gives the same ids as transformers' AutoTokenizer.
  static Tokenizer load(const ModelFiles& files);

  explicit Tokenizer(const nlohmann::json& description);

  // Ranges are untrimmed byte offsets into `text`. A token that stands for no text has an empty one.
  std::vector<Token> encode(std::string_view text, const EncodeOptions& options = {}) const;

  // Empty for an id that has no text. May be part of a character.
  std::string_view bytes_of(TokenId id) const;

  // True if encoding puts a space before the text, which decoding takes off again.
  bool drops_leading_space() const { return drops_leading_space_; }

  std::optional<TokenId> find_added(std::string_view content) const;
  auto added_texts() const { return std::views::keys(added_ids_); }

  // Where the settings depart from tokenizer.json, in words.
  const std::vector<std::string>& departures() const { return departures_; }

 private:
  void read_added_tokens(const nlohmann::json& list);
  void read_decoder(const nlohmann::json& description);
  void read_post_processor(const nlohmann::json& description);
  void encode_between_raw_tokens(AlignedText text, std::span<const ByteRange> data,
                                 std::vector<Token>& tokens) const;
  void encode_words(AlignedText text, std::vector<Token>& tokens) const;

  Normalizer normalize_;
  PreTokenizer pre_tokenizer_;
  Bpe bpe_;
  AddedTokens raw_tokens_;
  AddedTokens normalized_tokens_;
  std::unordered_map<std::string, TokenId> added_ids_;
  std::vector<std::string> bytes_;
  Tokens before_document_;
  Tokens after_document_;
  bool drops_leading_space_ = false;
  std::vector<std::string> departures_;
};

}  // namespace patchsweep::text
