#pragma once

#include <map>
#include <string>
#include <vector>

#include "src/core/model_source.h"
#include "src/io/json.h"

namespace patchsweep::text {

// The texts of bos_token, eos_token and their kin, by those names.
using NamedTokens = std::map<std::string, std::string>;

// What the files beside tokenizer.json say, read as transformers' AutoTokenizer reads them.
class TokenizerSettings {
 public:
  explicit TokenizerSettings(const ModelFiles& files);

  const NamedTokens& named_tokens() const { return named_; }

  // Changes the contents of tokenizer.json as AutoTokenizer would. Returns each change, in words.
  std::vector<std::string> apply_to(io::Json& tokenizer) const;

 private:
  bool has_llama_class() const;
  std::vector<io::Json> listed_tokens() const;
  bool respace(io::Json& tokenizer) const;

  fs::path folder_;
  bool is_llama_;
  io::Json config_;  // with special_tokens_map.json laid over it, where that counts
  NamedTokens named_;
};

// An empty object if there is no such file.
io::Json read_json_if_present(const fs::path& file);

// The folder may also be a GGUF file.
io::Json read_tokenizer_config(const fs::path& folder);

}  // namespace patchsweep::text
