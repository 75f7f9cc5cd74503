#include "src/arch/config.h"

#include <fmt/ranges.h>

#include <cmath>
#include <map>
#include <ranges>

#include "src/io/json.h"

namespace patchsweep {
namespace {

int size_of(const Json& config, const char* key, std::optional<int> fallback = std::nullopt) {
  constexpr int largest = 1 << 24;
  if (!has(config, key) && fallback) return *fallback;
  if (!has(config, key) || !config[key].is_number_integer() || config[key] < 1 || config[key] > largest) {
    throw InputError("'{}' must be a whole number from 1 to {}; get a whole copy of the model", key, largest);
  }
  return config[key];
}

// For keys where null means off, and only a missing key means the family's default.
std::optional<double> switchable(const Json& config, const char* key, std::optional<double> fallback) {
  if (!config.contains(key)) return fallback;
  return has(config, key) ? std::optional<double>(config[key]) : std::nullopt;
}

void require(const Json& config, const char* key, const Json& expected) {
  if (has(config, key) && config[key] != expected) {
    throw InputError("{} = {} is not supported, only {}; choose another model", key, config[key].dump(),
                     expected.dump());
  }
}

Activation parse_activation(const std::string& name) {
  if (name == "silu" || name == "swish") return Activation::silu;
  if (name == "gelu_new" || name == "gelu_pytorch_tanh") return Activation::gelu_tanh;
  if (name == "gelu") return Activation::gelu;
  if (name == "relu") return Activation::relu;
  throw InputError("the activation '{}' is not supported; choose another model", name);
}

Rope parse_rope(const Json& config) {
  const Json given = value_or(config, "rope_scaling", value_or(config, "rope_parameters", Json::object()));
  require(config, "partial_rotary_factor", 1);
  require(given, "partial_rotary_factor", 1);
  Rope rope{.theta = value_or(given, "rope_theta", value_or(config, "rope_theta", 10000.0))};
  const auto type = value_or(given, "rope_type", value_or<std::string>(given, "type", "default"));
  if (type == "default") return rope;
  if (type != "linear" && type != "llama3") {
    throw InputError("rope scaling of type '{}' is not supported; use the model's config without it", type);
  }
  rope.factor = given.at("factor");
  if (type == "llama3") {
    rope.blend = Rope::Blend{given.at("low_freq_factor"), given.at("high_freq_factor"),
                             given.at("original_max_position_embeddings")};
  }
  return rope;
}

void slide(Architecture& model, const Json& config, const std::function<bool(int)>& by_default) {
  model.window =
      static_cast<int>(std::clamp(switchable(config, "sliding_window", 4096).value_or(0), 0.0, 0x1p30));
  for (int layer = 0; layer < model.layers && model.window > 0; ++layer) {
    model.slides[layer] = has(config, "layer_types") ? config["layer_types"].at(layer) == "sliding_attention"
                                                     : by_default(layer);
  }
}

void finish_shape(Architecture& model) {
  if (model.heads % model.kv_heads != 0 || model.head_dim < 1 || (model.rope && model.head_dim % 2 != 0)) {
    throw InputError("{} heads of size {} cannot share {} key heads; get a whole copy of the model",
                     model.heads, model.head_dim, model.kv_heads);
  }
  constexpr int most_layers = 1024;
  if (model.layers > most_layers) throw InputError("more than {} layers are not supported", most_layers);
  model.attention_scale = 1 / std::sqrt(model.head_dim);
  model.slides.assign(model.layers, false);
}

// What transformers assumes for keys that a family's config leaves out.
struct Defaults {
  int context = 2048;
  std::optional<int> kv_heads;
  std::optional<int> head_dim;
  double norm_epsilon = 1e-6;
  bool tied_head = false;
};

Architecture llama_like(const Json& config, const Defaults& defaults) {
  Architecture model{.layers = size_of(config, "num_hidden_layers"),
                     .hidden = size_of(config, "hidden_size"),
                     .heads = size_of(config, "num_attention_heads"),
                     .mlp_width = size_of(config, "intermediate_size"),
                     .vocabulary = size_of(config, "vocab_size"),
                     .context = size_of(config, "max_position_embeddings", defaults.context),
                     .norm_epsilon = value_or(config, "rms_norm_eps", defaults.norm_epsilon),
                     .rope = parse_rope(config),
                     .activation = parse_activation(value_or<std::string>(config, "hidden_act", "silu")),
                     .tied_head = value_or(config, "tie_word_embeddings", defaults.tied_head)};
  const char* kv_key = "num_key_value_heads";
  model.kv_heads = size_of(config, kv_key,
                           config.contains(kv_key) ? model.heads : defaults.kv_heads.value_or(model.heads));
  model.head_dim = size_of(config, "head_dim", defaults.head_dim.value_or(model.hidden / model.heads));
  model.qkv_bias = model.attention_output_bias = value_or(config, "attention_bias", false);
  finish_shape(model);
  return model;
}

Architecture llama(const Json& config) {
  Architecture model = llama_like(config, {});
  model.mlp_bias = value_or(config, "mlp_bias", false);
  return model;
}

Architecture mistral(const Json& config) {
  Architecture model = llama_like(config, {.context = 131072, .kv_heads = 8});
  model.qkv_bias = model.attention_output_bias = false;
  slide(model, config, [](int) { return true; });
  return model;
}

Architecture qwen(const Json& config, std::optional<int> head_dim) {
  Architecture model = llama_like(config, {.context = 32768, .kv_heads = 32, .head_dim = head_dim});
  if (value_or(config, "use_sliding_window", false)) {
    slide(model, config, [&](int layer) { return layer >= value_or(config, "max_window_layers", 28); });
  }
  return model;
}

Architecture qwen2(const Json& config) {
  Architecture model = qwen(config, std::nullopt);
  model.qkv_bias = true;
  model.attention_output_bias = false;
  return model;
}

Architecture qwen3(const Json& config) {
  Architecture model = qwen(config, 128);
  model.query_key_norm = QueryKeyNorm::per_head;
  return model;
}

Architecture gemma2(const Json& config) {
  require(config, "use_bidirectional_attention", false);
  Architecture model =
      llama_like(config, {.context = 8192, .kv_heads = 4, .head_dim = 256, .tied_head = true});
  model.norm = NormKind::rms_one_plus_weight;
  model.norm_after = true;
  model.scaled_embedding = true;
  model.activation =
      parse_activation(value_or<std::string>(config, "hidden_activation", "gelu_pytorch_tanh"));
  model.attention_scale = 1 / std::sqrt(value_or(config, "query_pre_attn_scalar", 256.0));
  model.score_cap = switchable(config, "attn_logit_softcapping", 50);
  model.logit_cap = switchable(config, "final_logit_softcapping", 30);
  slide(model, config, [](int layer) { return layer % 2 == 0; });
  return model;
}

// The layout of the `hf_olmo` package, from before transformers knew the family.
Architecture old_olmo(const Json& config) {
  for (const char* key : {"alibi", "attention_layer_norm", "include_bias", "layer_norm_with_affine",
                          "scale_logits", "norm_after", "embedding_layer_norm", "scale_emb_init"}) {
    require(config, key, false);
  }
  require(config, "rope", true);
  require(config, "activation_type", "swiglu");
  require(config, "block_type", "sequential");
  require(config, "layer_norm_type", "default");
  require(config, "block_group_size", 1);
  Architecture model{
      .naming = Naming::old_olmo,
      .layers = size_of(config, "n_layers"),
      .hidden = size_of(config, "d_model"),
      .heads = size_of(config, "n_heads"),
      .vocabulary = size_of(config, has(config, "embedding_size") ? "embedding_size" : "vocab_size"),
      .context = size_of(config, "max_sequence_length", 1024),
      .norm = NormKind::layer_unweighted,
      .norm_epsilon = value_or(config, "layer_norm_eps", 1e-5),
      .rope = parse_rope(config),
      .qkv_clip = switchable(config, "clip_qkv", std::nullopt),
      .tied_head = value_or(config, "weight_tying", true)};
  model.kv_heads =
      size_of(config, "n_kv_heads", value_or(config, "multi_query_attention", false) ? 1 : model.heads);
  model.head_dim = model.hidden / model.heads;
  // This width counts the gate and the up projection together.
  model.mlp_width =
      size_of(config, "mlp_hidden_size", std::min(size_of(config, "mlp_ratio", 4), 64) * model.hidden) / 2;
  finish_shape(model);
  return model;
}

Architecture olmo(const Json& config) {
  if (has(config, "d_model")) return old_olmo(config);
  Architecture model = llama_like(config, {});
  model.norm = NormKind::layer_unweighted;
  model.norm_epsilon = 1e-5;  // whatever rms_norm_eps says
  model.qkv_clip = switchable(config, "clip_qkv", std::nullopt);
  return model;
}

Architecture olmo2(const Json& config) {
  Architecture model = llama_like(config, {.norm_epsilon = 1e-5});
  model.norm_before = false;
  model.norm_after = true;
  model.query_key_norm = QueryKeyNorm::across_heads;
  return model;
}

Architecture gpt2(const Json& config) {
  require(config, "scale_attn_weights", true);
  require(config, "scale_attn_by_inverse_layer_idx", false);
  Architecture model{
      .naming = Naming::gpt2,
      .layers = size_of(config, "n_layer"),
      .hidden = size_of(config, "n_embd"),
      .heads = size_of(config, "n_head"),
      .vocabulary = size_of(config, "vocab_size"),
      .context = size_of(config, "n_positions", 1024),
      .norm = NormKind::layer,
      .norm_epsilon = value_or(config, "layer_norm_epsilon", 1e-5),
      .gated_mlp = false,
      .activation = parse_activation(value_or<std::string>(config, "activation_function", "gelu_new")),
      .qkv_bias = true,
      .attention_output_bias = true,
      .mlp_bias = true,
      .tied_head = value_or(config, "tie_word_embeddings", true)};
  model.kv_heads = model.heads;
  model.head_dim = model.hidden / model.heads;
  model.mlp_width = size_of(config, "n_inner", 4 * model.hidden);
  finish_shape(model);
  return model;
}

void add_end_tokens(const Json& config, Tokens& tokens) {
  // One id and a list of them iterate alike.
  for (const Json& id : value_or(config, "eos_token_id", Json::array())) tokens.push_back(id);
}

}  // namespace

Architecture parse_architecture(const Json& config) {
  static const std::map<std::string, Architecture (*)(const Json&)> families{
      {"gemma2", gemma2}, {"gpt2", gpt2},   {"hf_olmo", old_olmo}, {"llama", llama}, {"mistral", mistral},
      {"olmo", olmo},     {"olmo2", olmo2}, {"qwen2", qwen2},      {"qwen3", qwen3}};
  const auto type = value_or<std::string>(config, "model_type", "");
  const auto family = families.find(type);
  if (family == families.end()) {
    throw InputError("the family '{}' is not supported; choose a model of one of these: {}", type,
                     fmt::join(std::views::keys(families), ", "));
  }
  if (has(config, "quantization_config")) {
    throw InputError("this checkpoint is quantised; name the model's float32, float16 or bfloat16 original");
  }
  Architecture model = family->second(config);
  model.family = type;
  model.is_stored_in_bfloat16 =
      value_or(config, "dtype", value_or(config, "torch_dtype", Json())) == "bfloat16";
  if (has(config, "bos_token_id")) model.start_token = config["bos_token_id"];
  add_end_tokens(config, model.end_tokens);
  return model;
}

Architecture read_architecture(const fs::path& folder) {
  const Json config = read_json(folder / "config.json");
  Architecture model =
      reading_json((folder / "config.json").string(), [&] { return parse_architecture(config); });
  if (const fs::path file = folder / "generation_config.json"; fs::exists(file)) {
    const Json generation = read_json(file);
    reading_json(file.string(), [&] { add_end_tokens(generation, model.end_tokens); });
  }
  return model;
}

}  // namespace patchsweep
