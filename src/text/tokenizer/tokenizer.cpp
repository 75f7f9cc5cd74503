#include "src/text/tokenizer/tokenizer.h"

#include "src/base/strings.h"
#include "src/io/encoding.h"
#include "src/io/json.h"
#include "src/text/tokenizer/gguf_tokenizer.h"
#include "src/text/tokenizer/settings.h"

namespace patchsweep::text {
namespace {

// Some tokenizers do not flag all of their markers as special.
bool looks_like_marker(std::string_view content) {
  return content.starts_with("<|") || content.ends_with("think>") ||
         (content.starts_with('<') && content.find("tool_") != std::string_view::npos);
}

// Appends the added tokens in `text`, and hands the stretches between them to `encode_rest`.
void encode_around(const std::vector<Token>& added, const AlignedText& text, std::vector<Token>& tokens,
                   const std::function<void(AlignedText)>& encode_rest) {
  size_t at = 0;
  for (const Token& token : added) {
    if (token.range.begin > at) encode_rest(text.slice({at, token.range.begin}));
    tokens.push_back({token.id, text.origin_of(token.range)});
    at = token.range.end;
  }
  if (at < text.text.size()) encode_rest(text.slice({at, text.text.size()}));
}

}  // namespace

Tokens ids_of(std::span<const Token> tokens) {
  Tokens ids(tokens.size());
  std::ranges::transform(tokens, ids.begin(), &Token::id);
  return ids;
}

Tokenizer Tokenizer::load(const ModelFiles& files) {
  io::Json description = files.tokenizer == files.folder ? tokenizer_of(*io::read_gguf(files.folder))
                                                         : io::read_json(files.tokenizer);
  const TokenizerSettings settings(files);
  return io::reading_json(files.tokenizer.string(), [&] {
    // The settings can be laid only over a BPE vocabulary. Any other is refused below.
    const bool is_bpe = description.at("model").contains("merges");
    std::vector<std::string> departures =
        is_bpe ? settings.apply_to(description) : std::vector<std::string>();
    Tokenizer tokenizer(description);
    tokenizer.departures_ = std::move(departures);
    return tokenizer;
  });
}

Tokenizer::Tokenizer(const io::Json& description)
    : normalize_(make_normalizer(description.value("normalizer", io::Json()))),
      pre_tokenizer_(description.value("pre_tokenizer", io::Json())),
      bpe_(description.at("model"), pre_tokenizer_.is_byte_level()),
      bytes_(bpe_.pieces()) {
  read_added_tokens(description.value("added_tokens", io::Json::array()));
  read_decoder(description.value("decoder", io::Json()));
  read_post_processor(description.value("post_processor", io::Json()));
}

void Tokenizer::read_added_tokens(const io::Json& list) {
  for (const io::Json& entry : list) {
    const std::string content = entry.at("content");
    if (io::value_or(entry, "single_word", false))
      throw InputError("'{}' is a single_word token, which is not supported", content);
    AddedToken token{.id = checked_token_id(entry.at("id")),
                     .content = content,
                     .is_marker = io::value_or(entry, "special", false) || looks_like_marker(content),
                     .eats_spaces_before = io::value_or(entry, "lstrip", false),
                     .eats_spaces_after = io::value_or(entry, "rstrip", false)};
    if (token.id >= std::ssize(bytes_)) bytes_.resize(token.id + 1);
    bytes_[token.id] = content;
    added_ids_[content] = token.id;
    if (io::value_or(entry, "normalized", false)) {
      AlignedText normalized = AlignedText::from(content, {0, content.size()});
      normalize_(normalized);
      token.content = normalized.text;
      normalized_tokens_.add(std::move(token));
    } else {
      raw_tokens_.add(std::move(token));
    }
  }
}

// Every supported decoder acts on each token alone, so it is applied to the vocabulary once.
void Tokenizer::read_decoder(const io::Json& description) {
  if (description.is_null()) return;
  const std::string type = description.at("type");
  const auto respell = [&](const std::string& from, const std::string& to) {
    for (std::string& bytes : bytes_) bytes = replace_all(bytes, from, to);
  };
  if (type == "Sequence") {
    for (const io::Json& step : description.at("decoders")) read_decoder(step);
  } else if (type == "Replace") {
    respell(description.at("pattern").at("String"), description.at("content"));
  } else if (type == "Metaspace") {
    respell(description.at("replacement"), " ");
    drops_leading_space_ = io::value_or<std::string>(description, "prepend_scheme", "always") != "never";
  } else if (type == "ByteFallback") {
    for (std::string& bytes : bytes_) {
      if (bytes.size() != 6 || !bytes.starts_with("<0x") || !bytes.ends_with('>')) continue;
      bytes = std::string(1, static_cast<char>(std::strtol(bytes.c_str() + 3, nullptr, 16)));
    }
  } else if (type == "Strip") {
    drops_leading_space_ = description.at("start") > 0;
  } else if (type != "ByteLevel" && type != "Fuse") {
    throw InputError("the decoder '{}' is not supported; docs/models.md lists the supported models", type);
  }
}

void Tokenizer::read_post_processor(const io::Json& description) {
  if (description.is_null()) return;
  const std::string type = description.at("type");
  if (type == "Sequence") {
    for (const io::Json& step : description.at("processors")) read_post_processor(step);
  } else if (type == "TemplateProcessing") {
    Tokens* side = &before_document_;
    for (const io::Json& part : description.at("single")) {
      if (part.contains("Sequence")) {
        side = &after_document_;
        continue;
      }
      const std::string name = part.at("SpecialToken").at("id");
      for (const io::Json& id : description.at("special_tokens").at(name).at("ids"))
        side->push_back(checked_token_id(id));
    }
  } else if (type != "ByteLevel") {
    throw InputError("the post-processor '{}' is not supported; docs/models.md lists the supported models",
                     type);
  }
}

std::vector<Token> Tokenizer::encode(std::string_view text, const EncodeOptions& options) const {
  if (!io::is_utf8(text)) throw InputError("the text is not UTF-8; convert it");
  std::vector<Token> tokens;
  const auto add_textless = [&](const Tokens& ids, size_t at) {
    if (!options.as_document) return;
    for (const TokenId id : ids) tokens.push_back({id, {at, at}});
  };
  add_textless(before_document_, 0);
  const AlignedText whole = AlignedText::from(text, {0, text.size()});
  encode_around(raw_tokens_.find(whole, options.data), whole, tokens,
                [&](AlignedText rest) { encode_between_raw_tokens(std::move(rest), options.data, tokens); });
  add_textless(after_document_, text.size());
  return tokens;
}

void Tokenizer::encode_between_raw_tokens(AlignedText text, std::span<const ByteRange> data,
                                          std::vector<Token>& tokens) const {
  normalize_(text);
  encode_around(normalized_tokens_.find(text, data), text, tokens,
                [&](AlignedText rest) { encode_words(std::move(rest), tokens); });
}

void Tokenizer::encode_words(AlignedText text, std::vector<Token>& tokens) const {
  for (const ByteRange word : pre_tokenizer_.split(text)) {
    for (const auto& [id, range] : bpe_.encode(std::string_view(text.text).substr(word.begin, word.size()))) {
      tokens.push_back({id, text.origin_of({word.begin + range.begin, word.begin + range.end})});
    }
  }
}

std::string_view Tokenizer::bytes_of(TokenId id) const {
  return id < std::ssize(bytes_) ? std::string_view(bytes_[id]) : std::string_view();
}

std::optional<TokenId> Tokenizer::find_added(std::string_view content) const {
  const auto found = added_ids_.find(std::string(content));
  if (found == added_ids_.end()) return std::nullopt;
  return found->second;
}

}  // namespace patchsweep::text
