#include "src/text/tokenizer/settings.h"

#include <algorithm>

#include "src/base/strings.h"
#include "src/text/tokenizer/bpe.h"
#include "src/text/tokenizer/gguf_tokenizer.h"

namespace patchsweep::text {
namespace {

constexpr std::array token_names{"bos_token", "eos_token", "unk_token", "sep_token",
                                 "pad_token", "cls_token", "mask_token"};

// A token is written as its text, or as an object with its flags.
std::string content_of(const io::Json& token) { return token.is_object() ? token.at("content") : token; }

NamedTokens named_in(const io::Json& config) {
  NamedTokens named;
  for (const char* name : token_names) {
    if (io::has(config, name)) named[name] = content_of(config[name]);
  }
  return named;
}

// As tokenizer.json lists it, but for its id.
io::Json added_token_entry(const io::Json& token, bool is_special) {
  const io::Json flags = token.is_object() ? token : io::Json::object();
  const bool special = is_special || io::value_or(flags, "special", false);
  io::Json entry{{"content", content_of(token)},
                 {"special", special},
                 {"normalized", io::value_or(flags, "normalized", !special)}};
  for (const char* flag : {"single_word", "lstrip", "rstrip"}) entry[flag] = io::value_or(flags, flag, false);
  return entry;
}

bool cuts_alike(const io::Json& first, const io::Json& second) {
  return std::ranges::all_of(std::array{"single_word", "lstrip", "rstrip", "normalized"},
                             [&](const char* flag) {
                               return io::value_or(first, flag, false) == io::value_or(second, flag, false);
                             });
}

// tokenizer.json's list of added tokens, as it grows.
class AddedTokenList {
 public:
  explicit AddedTokenList(io::Json& tokenizer)
      : list_(tokenizer["added_tokens"]),
        vocabulary_(tokenizer.at("model").at("vocab")),
        next_id_(static_cast<TokenId>(vocabulary_.size())) {
    for (size_t index = 0; index < list_.size(); ++index) {
      places_[list_[index].at("content")] = index;
      next_id_ = std::max(next_id_, checked_token_id(list_[index].at("id")) + 1);
    }
  }

  bool has(const std::string& content) const { return places_.contains(content); }

  // Returns false if the list had the token already, with the same flags.
  bool add(io::Json entry) {
    const std::string content = entry["content"];
    if (content.empty()) return false;
    if (const auto place = places_.find(content); place != places_.end()) {
      io::Json& listed = list_[place->second];
      if (cuts_alike(listed, entry)) return false;
      listed.update(entry);
      return true;
    }
    const TokenId id = vocabulary_.contains(content) ? checked_token_id(vocabulary_[content]) : next_id_++;
    entry["id"] = static_cast<uint32_t>(id);
    places_[content] = list_.size();
    list_.push_back(std::move(entry));
    return true;
  }

 private:
  io::Json& list_;
  const io::Json& vocabulary_;
  TokenId next_id_;
  std::map<std::string, size_t> places_;
};

}  // namespace

io::Json read_json_if_present(const fs::path& file) {
  return fs::exists(file) ? io::read_json(file) : io::Json::object();
}

io::Json read_tokenizer_config(const fs::path& folder) {
  return io::is_gguf(folder) ? tokenizer_config_of(*io::read_gguf(folder))
                             : read_json_if_present(folder / "tokenizer_config.json");
}

TokenizerSettings::TokenizerSettings(const ModelFiles& files)
    : folder_(files.text_folder),
      is_llama_(read_json_if_present(files.folder / "config.json")["model_type"] == "llama"),
      config_(read_tokenizer_config(folder_)) {
  const io::Json map = read_json_if_present(folder_ / "special_tokens_map.json");
  io::reading_json((folder_ / "tokenizer_config.json").string(), [&] {
    // The map is from a time before the config listed the added tokens. It counts only for such a config.
    if (!config_.contains("added_tokens_decoder")) config_.update(map);
    if (has_llama_class()) {
      config_.emplace("unk_token", "<unk>");
      config_.emplace("bos_token", "<s>");
      config_.emplace("eos_token", "</s>");
    }
    named_ = named_in(config_);
  });
}

// In other families, AutoTokenizer passes over this class and takes tokenizer.json as it is.
bool TokenizerSettings::has_llama_class() const {
  return is_llama_ && io::value_or<std::string>(config_, "tokenizer_class", "").starts_with("LlamaTokenizer");
}

// In the order of their ids.
std::vector<io::Json> TokenizerSettings::listed_tokens() const {
  std::map<int64_t, io::Json> by_id;
  if (config_.contains("added_tokens_decoder")) {
    for (const auto& [id, token] : config_["added_tokens_decoder"].items())
      by_id[parse_integer(id).value_or(0)] = added_token_entry(token, false);
  } else {
    const io::Json added = read_json_if_present(folder_ / "added_tokens.json");
    for (const auto& [content, id] : added.items()) {
      const bool is_named = std::ranges::count(named_, content, &NamedTokens::value_type::second) > 0;
      by_id[id] = added_token_entry(content, is_named);
    }
  }
  std::vector<io::Json> tokens;
  tokens.reserve(by_id.size());
  for (auto& [id, token] : by_id) tokens.push_back(std::move(token));
  return tokens;
}

// Llama 2's tokenizer.json puts a space before each stretch between two markers. Its class puts one only
// before the first, unless `legacy` is set, and none where the stretch starts with a space.
bool TokenizerSettings::respace(io::Json& tokenizer) const {
  if (!has_llama_class() || !io::value_or(tokenizer.at("model"), "byte_fallback", false)) return false;
  const char* scheme = io::value_or(config_, "legacy", false) ? "always" : "first";
  if (!io::value_or(config_, "add_prefix_space", true)) scheme = "never";
  const io::Json spaces{
      {"type", "Metaspace"}, {"replacement", "▁"}, {"prepend_scheme", scheme}, {"split", false}};
  if (tokenizer["normalizer"].is_null() && tokenizer["pre_tokenizer"] == spaces) return false;
  tokenizer["normalizer"] = nullptr;
  tokenizer["pre_tokenizer"] = spaces;
  return true;
}

std::vector<std::string> TokenizerSettings::apply_to(io::Json& tokenizer) const {
  return io::reading_json((folder_ / "tokenizer_config.json").string(), [&] {
    std::vector<std::string> changes;
    if (respace(tokenizer)) changes.emplace_back("spaces follow `legacy` and `add_prefix_space`");
    AddedTokenList added(tokenizer);
    const auto add = [&](const io::Json& entry) {
      if (added.add(entry)) changes.push_back(fmt::format("{:.40?} is an added token", content_of(entry)));
    };
    // Only the config's own list overrules tokenizer.json's flags.
    for (const io::Json& entry : listed_tokens()) {
      if (config_.contains("added_tokens_decoder") || !added.has(content_of(entry))) add(entry);
    }
    std::vector<io::Json> special;
    for (const char* name : token_names) {
      if (io::has(config_, name)) special.push_back(config_[name]);
    }
    for (const char* key : {"additional_special_tokens", "extra_special_tokens"}) {
      for (const io::Json& token : io::value_or(config_, key, io::Json::array())) special.push_back(token);
    }
    for (const io::Json& token : special) {
      if (!added.has(content_of(token))) add(added_token_entry(token, true));
    }
    return changes;
  });
}

}  // namespace patchsweep::text
