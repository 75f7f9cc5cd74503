#include "src/text/tokenizer/gguf_tokenizer.h"

#include <algorithm>
#include <unordered_map>

namespace patchsweep::text {
namespace {

enum class GgufToken { normal = 1, unknown, control, user_defined, unused, byte };

// A file only names the rule by which its tokenizer cuts a text into words.
struct WordRule {
  std::vector<std::string> patterns;  // each cuts the words of the one before
  bool takes_whole_words = false;     // a word that is a token needs no merges
  bool starts_with_bos = false;
};

WordRule word_rule(const std::string& name) {
  const std::string endings = "(?i:'s|'t|'re|'ve|'m|'ll|'d)";
  const std::string spaces = R"(|\s*[\r\n]+|\s+(?!\S)|\s+)";
  const std::string opening = R"([^\r\n\p{L}\p{N}]?)";
  const std::string signs = R"(| ?[^\s\p{L}\p{N}]+[\r\n]*)";
  const std::string gpt2 = R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";
  const std::string gpt4 = endings + "|" + opening + R"(\p{L}+|\p{N}{1,3})" + signs + spaces;
  // These two also cut where a lower-case letter meets a capital.
  const auto by_case = [&](const std::string& ending, const std::string& digits) {
    const std::string upper = R"([\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}])";
    const std::string lower = R"([\p{Ll}\p{Lm}\p{Lo}\p{M}])";
    return fmt::format(R"({0}{1}*{2}+{3}|{0}{1}+{2}*{3}|{4}| ?[^\s\p{{L}}\p{{N}}]+[\r\n/]*{5})", opening,
                       upper, lower, ending, digits, spaces);
  };
  if (name == "gpt-2" || name == "olmo") return {{gpt2}};
  if (name == "smollm") return {{R"(\p{N})", gpt2}};
  if (name == "dbrx" || name == "smaug-bpe") return {{gpt4}};
  if (name == "llama3" || name == "llama-v3" || name == "llama-bpe") return {{gpt4}, true, true};
  if (name == "qwen2" || name == "deepseek-r1-qwen")
    return {{endings + "|" + opening + R"(\p{L}+|\p{N})" + signs + spaces}};
  if (name == "qwen35")
    return {{endings + "|" + opening + R"([\p{L}\p{M}]+|\p{N}| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*)" + spaces}};
  if (name == "tekken" || name == "pixtral") return {{by_case("", R"(\p{N})")}, true, true};
  if (name == "gpt-4o") return {{by_case(endings + "?", R"(\p{N}{1,3})")}};
  throw InputError(
      "its tokenizer cuts words by the rule {:.40?}, which is not known here; name the model's original",
      name);
}

io::Json split_by(const std::string& pattern) {
  return {{"type", "Split"}, {"pattern", {{"Regex", pattern}}}, {"behavior", "Isolated"}};
}

io::Json replacing(const char* from, const char* to) {
  return {{"type", "Replace"}, {"pattern", {{"String", from}}}, {"content", to}};
}

class GgufTokenizer {
 public:
  explicit GgufTokenizer(const io::Json& keys)
      : keys_(keys), tokens_(keys.at("tokenizer.ggml.tokens")), kinds_(keys.at("tokenizer.ggml.token_type")) {
    const std::string type = keys.at("tokenizer.ggml.model");
    if (type != "gpt2" && type != "llama" && type != "gemma4")
      throw InputError("tokenizers of the type {:.40?} are not read; name the model's original", type);
    add_vocabulary();
    description_["model"]["merges"] = type == "llama" ? merges_by_score() : keys.at("tokenizer.ggml.merges");
    const bool usually_starts_with_bos = type == "gpt2" ? use_bytes() : use_characters(type == "llama");
    if (io::value_or(keys, "tokenizer.ggml.add_bos_token", usually_starts_with_bos)) start_with_bos();
  }

  io::Json take() { return std::move(description_); }

 private:
  GgufToken kind_of(size_t id) const { return static_cast<GgufToken>(kinds_.at(id).get<int>()); }

  void add_vocabulary() {
    io::Json& vocabulary = description_["model"]["vocab"];
    for (size_t id = 0; id < tokens_.size(); ++id) {
      const std::string token = tokens_[id];
      vocabulary.emplace(token, id);
      const GgufToken kind = kind_of(id);
      if (kind == GgufToken::unknown) description_["model"]["unk_token"] = token;
      const bool is_added =
          kind == GgufToken::unknown || kind == GgufToken::control || kind == GgufToken::user_defined;
      if (is_added && !token.empty())
        description_["added_tokens"].push_back(
            {{"id", id}, {"content", token}, {"special", kind != GgufToken::user_defined}});
    }
  }

  // SentencePiece joins the two neighbours that make the token with the highest score.
  io::Json merges_by_score() const {
    const io::Json& scores = keys_.at("tokenizer.ggml.scores");
    const io::Json& vocabulary = description_["model"]["vocab"];
    std::vector<std::pair<float, size_t>> ranked;
    for (size_t id = 0; id < tokens_.size(); ++id) {
      if (kind_of(id) == GgufToken::normal) ranked.emplace_back(-scores.at(id).get<float>(), id);
    }
    std::ranges::sort(ranked);
    io::Json merges = io::Json::array();
    for (const auto& [score, id] : ranked) {
      const std::string token = tokens_[id];
      for (size_t cut = 1; cut < token.size(); ++cut) {
        if (vocabulary.contains(token.substr(0, cut)) && vocabulary.contains(token.substr(cut)))
          merges.push_back(io::Json::array({token.substr(0, cut), token.substr(cut)}));
      }
    }
    return merges;
  }

  // Both return whether such a tokenizer starts a text with BOS where the file does not say.
  bool use_bytes() {
    const WordRule rule = word_rule(io::value_or<std::string>(keys_, "tokenizer.ggml.pre", "default"));
    io::Json steps;
    for (const std::string& pattern : rule.patterns) steps.push_back(split_by(pattern));
    steps.push_back({{"type", "ByteLevel"}, {"add_prefix_space", false}, {"use_regex", false}});
    description_["pre_tokenizer"] = {{"type", "Sequence"}, {"pretokenizers", steps}};
    description_["model"]["ignore_merges"] = rule.takes_whole_words;
    return rule.starts_with_bos;
  }

  bool use_characters(bool is_sentencepiece) {
    io::Json normalizers = io::Json::array({replacing(" ", "▁")});
    io::Json decoders = io::Json::array({replacing("▁", " "), {{"type", "ByteFallback"}}});
    if (io::value_or(keys_, "tokenizer.ggml.add_space_prefix", is_sentencepiece)) {
      normalizers.push_back({{"type", "Prepend"}, {"prepend", "▁"}});
      decoders.push_back({{"type", "Strip"}, {"start", 1}});
    }
    description_["normalizer"] = {{"type", "Sequence"}, {"normalizers", normalizers}};
    description_["decoder"] = {{"type", "Sequence"}, {"decoders", decoders}};
    description_["model"]["byte_fallback"] = true;
    if (!is_sentencepiece) description_["pre_tokenizer"] = split_by(R"([^\n]+|\n+)");
    return true;
  }

  void start_with_bos() {
    io::Json& processor = description_["post_processor"];
    processor["type"] = "TemplateProcessing";
    processor["single"][0]["SpecialToken"]["id"] = "bos";
    processor["single"][1]["Sequence"]["id"] = "A";
    processor["special_tokens"]["bos"]["ids"][0] = keys_.at("tokenizer.ggml.bos_token_id");
  }

  const io::Json& keys_;
  const io::Json& tokens_;
  const io::Json& kinds_;
  io::Json description_;
};

}  // namespace

io::Json tokenizer_of(const io::Gguf& file) {
  return io::reading_json(file.files[0].string(), [&] { return GgufTokenizer(file.keys).take(); });
}

io::Json tokenizer_config_of(const io::Gguf& file) {
  return io::reading_json(file.files[0].string(), [&] {
    io::Json config{{"chat_template", file.keys.value("tokenizer.chat_template", io::Json())}};
    for (const std::string name : {"bos_token", "eos_token"}) {
      const std::string key = "tokenizer.ggml." + name + "_id";
      if (file.keys.contains(key))
        config[name] = file.keys.at("tokenizer.ggml.tokens").at(file.keys[key].get<size_t>());
    }
    return config;
  });
}

}  // namespace patchsweep::text
