#include "src/arch/config.h"

#include <fmt/ranges.h>

#include <map>
#include <ranges>

#include "src/arch/families/families.h"

namespace patchsweep::arch {
namespace {

void add_end_tokens(const io::Json& config, Tokens& tokens) {
  // One id and a list of them iterate alike.
  for (const io::Json& id : io::value_or(config, "eos_token_id", io::Json::array())) tokens.push_back(id);
}

}  // namespace

Architecture parse_architecture(const io::Json& config) {
  static const std::map<std::string, Architecture (*)(const io::Json&)> known{
      {"gemma2", families::gemma2}, {"gpt2", families::gpt2},       {"hf_olmo", families::old_olmo},
      {"llama", families::llama},   {"mistral", families::mistral}, {"olmo", families::olmo},
      {"olmo2", families::olmo2},   {"qwen2", families::qwen2},     {"qwen3", families::qwen3}};
  const auto type = io::value_or<std::string>(config, "model_type", "");
  const auto family = known.find(type);
  if (family == known.end()) {
    throw InputError("the family '{}' is not supported; choose a model of one of these: {}", type,
                     fmt::join(std::views::keys(known), ", "));
  }
  if (io::has(config, "quantization_config")) {
    throw InputError("this checkpoint is quantised; name the model's float32, float16 or bfloat16 original");
  }
  Architecture model = family->second(config);
  model.family = type;
  model.is_stored_in_bfloat16 =
      io::value_or(config, "dtype", io::value_or(config, "torch_dtype", io::Json())) == "bfloat16";
  if (io::has(config, "bos_token_id")) model.start_token = config["bos_token_id"];
  add_end_tokens(config, model.end_tokens);
  return model;
}

Architecture read_architecture(const fs::path& folder) {
  const io::Json config = io::read_json(folder / "config.json");
  Architecture model =
      io::reading_json((folder / "config.json").string(), [&] { return parse_architecture(config); });
  if (const fs::path file = folder / "generation_config.json"; fs::exists(file)) {
    const io::Json generation = io::read_json(file);
    io::reading_json(file.string(), [&] { add_end_tokens(generation, model.end_tokens); });
  }
  return model;
}

}  // namespace patchsweep::arch
