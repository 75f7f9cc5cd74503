#include "src/arch/config.h"

#include <fmt/ranges.h>

#include <map>
#include <ranges>
#include <utility>

#include "src/arch/families/families.h"
#include "src/arch/gguf_config.h"

namespace patchsweep::arch {
namespace {

Tokens end_tokens_in(const io::Json& config) {
  Tokens tokens;
  // One id and a list of them iterate alike.
  for (const io::Json& id : io::value_or(config, "eos_token_id", io::Json::array())) tokens.push_back(id);
  return tokens;
}

}  // namespace

Architecture parse_architecture(const io::Json& config) {
  static const std::map<std::string, Architecture (*)(const io::Json&)> known{
      {"gemma2", families::gemma2},
      {"gemma3", families::gemma3},
      {"gemma3_text", families::gemma3_text},
      {"gemma4", families::gemma4},
      {"gemma4_text", families::gemma4_text},
      {"gemma4_unified", families::gemma4_unified},
      {"gemma4_unified_text", families::gemma4_unified_text},
      {"gpt2", families::gpt2},
      {"gpt_oss", families::gpt_oss},
      {"hf_olmo", families::old_olmo},
      {"llama", families::llama},
      {"ministral3", families::ministral3},
      {"mistral", families::mistral},
      {"mistral3", families::mistral3},
      {"mixtral", families::mixtral},
      {"olmo", families::olmo},
      {"olmo2", families::olmo2},
      {"olmo3", families::olmo3},
      {"olmoe", families::olmoe},
      {"phi3", families::phi3},
      {"qwen2", families::qwen2},
      {"qwen2_5_vl", families::qwen2_vl},
      {"qwen2_vl", families::qwen2_vl},
      {"qwen3", families::qwen3},
      {"qwen3_5", families::qwen3_5},
      {"qwen3_5_moe", families::qwen3_5_moe},
      {"qwen3_5_moe_text", families::qwen3_5_moe_text},
      {"qwen3_5_text", families::qwen3_5_text},
      {"qwen3_moe", families::qwen3_moe},
      {"qwen3_vl", families::qwen3_vl},
      {"qwen3_vl_moe", families::qwen3_vl_moe}};
  const auto type = io::value_or<std::string>(config, "model_type", "");
  const auto family = known.find(type);
  if (family == known.end()) {
    throw InputError("the family '{}' is not supported; choose a model of one of these: {}", type,
                     fmt::join(std::views::keys(known), ", "));
  }
  Architecture model = family->second(config);
  model.family = type;
  const io::Json text_config = io::value_or(config, "text_config", io::Json::object());
  for (const io::Json* keys : {&text_config, &config}) {
    const io::Json dtype = io::value_or(*keys, "dtype", io::value_or(*keys, "torch_dtype", io::Json()));
    if (!dtype.is_null()) model.is_stored_in_bfloat16 = dtype == "bfloat16";
    if (io::has(*keys, "bos_token_id")) model.start_token = keys->at("bos_token_id");
    std::ranges::copy(end_tokens_in(*keys), std::back_inserter(model.end_tokens));
  }
  return model;
}

Architecture read_architecture(const fs::path& folder) {
  if (io::is_gguf(folder)) {
    const std::shared_ptr<const io::Gguf> file = io::read_gguf(folder);
    return io::reading_json(folder.string(), [&] { return architecture_of(*file); });
  }
  const io::Json config = io::read_json(folder / "config.json");
  return io::reading_json((folder / "config.json").string(), [&] { return parse_architecture(config); });
}

Tokens read_generation_end_tokens(const fs::path& folder) {
  const fs::path file = folder / "generation_config.json";
  if (!fs::exists(file)) return {};
  const io::Json generation = io::read_json(file);
  return io::reading_json(file.string(), [&] { return end_tokens_in(generation); });
}

void use_long_rope(Architecture& model) {
  if (!model.has_unused_long_rope())
    throw InputError("this model has no other rope for long texts; remove long_rope");
  Rope::PairFactors& factors = *model.rope->pair_factors;
  factors.in_use = std::exchange(factors.for_long_texts, {});
  model.context = factors.long_context;
}

}  // namespace patchsweep::arch
