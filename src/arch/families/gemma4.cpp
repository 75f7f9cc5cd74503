#include <algorithm>

#include "src/arch/families/families.h"
#include "src/base/strings.h"

namespace patchsweep::arch::families {
namespace {

io::Json with_defaults_of_gemma4(io::Json config, int window) {
  if (!io::has(config, "rope_parameters")) {
    config["rope_parameters"]["full_attention"] = {
        {"rope_type", "proportional"}, {"partial_rotary_factor", 0.25}, {"rope_theta", 1e6}};
  }
  if (!config.contains("sliding_window")) config["sliding_window"] = window;
  return config;
}

// Published configs have two keys for the heads of the full layers. transformers saves a list of layers
// instead.
void read_heads_of_full_layers(Architecture& model, const io::Json& config) {
  const bool shares_projection = io::value_or(config, "attention_k_eq_v", false);
  Heads full{model.heads, model.kv_heads, size_of(config, "global_head_dim", 512)};
  if (shares_projection) full.kv_count = size_of(config, "num_global_key_value_heads", model.kv_heads);
  for (LayerSpec& layer : model.layer_specs) {
    layer.values_from_keys = shares_projection && !layer.slides;
    if (!layer.slides && !config.contains("per_layer_config")) layer.own_heads = full;
  }
  const io::Json listed = io::value_or(config, "per_layer_config", io::Json::object());
  for (const auto& [number, own] : listed.items()) {
    const int64_t layer = parse_integer(number).value_or(-1);
    const size_t known_keys = own.count("head_dim") + own.count("num_key_value_heads");
    if (layer < 0 || layer >= model.layers || own.size() > known_keys)
      throw InputError(
          "per_layer_config may only give the size and the key heads of a layer; choose another model");
    model.layer_specs[layer].own_heads = {model.heads, size_of(own, "num_key_value_heads", model.kv_heads),
                                          size_of(own, "head_dim", model.head_dim)};
  }
  for (int layer = 0; layer < model.layers; ++layer) {
    const Heads own = model.heads_of(layer);
    const bool slides = model.layer_specs[layer].slides;
    if (own.count % own.kv_count != 0 || own.dim % 2 != 0 || own != model.heads_of_ropes(slides))
      throw InputError(
          "the heads of layer {} do not fit each other or those of like layers; get a whole copy of the "
          "model",
          layer);
  }
}

// Each of the last layers reads the keys and values of the last earlier layer that has a window like its own.
void share_keys(Architecture& model, const io::Json& config) {
  const int first_sharing =
      model.layers - std::clamp(io::value_or(config, "num_kv_shared_layers", 0), 0, model.layers);
  for (int layer = first_sharing; layer < model.layers; ++layer) {
    LayerSpec& own = model.layer_specs[layer];
    for (int earlier = 0; earlier < first_sharing; ++earlier) {
      if (model.layer_specs[earlier].slides == own.slides) own.keys_from = earlier;
    }
    if (!own.keys_from)
      throw InputError("layer {} has no earlier one whose keys it could share; get a whole copy of the model",
                       layer);
    if (io::value_or(config, "use_double_wide_mlp", false)) own.mlp_width *= 2;
  }
}

Architecture gemma4_like(const io::Json& given, int window, int context) {
  if (io::value_or(given, "use_bidirectional_attention", io::Json()) == "all")
    throw InputError("a model whose tokens see later ones cannot write; choose another model");
  const io::Json config = with_defaults_of_gemma4(given, window);
  Architecture model = llama_like(config, {.layers = 30,
                                           .hidden = 2304,
                                           .heads = 8,
                                           .mlp_width = 9216,
                                           .vocabulary = 262'144,
                                           .context = context,
                                           .kv_heads = 4,
                                           .head_dim = 256,
                                           .tied_head = true,
                                           .rope_theta = 1e6});
  model.sliding_rope = parse_sliding_rope(config, 1e4);
  model.naming = Naming::gemma4;
  model.norm_after = true;
  model.query_key_norm = QueryKeyNorm::per_head;
  model.norms_values = true;
  model.attention_scale = 1;
  model.scaled_embedding = true;
  model.scales_stream = true;
  model.activation =
      parse_activation(io::value_or<std::string>(config, "hidden_activation", "gelu_pytorch_tanh"));
  model.logit_cap = switchable(config, "final_logit_softcapping", std::nullopt);
  slide(model, config, [](int layer) { return (layer + 1) % 6 != 0; });
  model.layer_specs.back().slides = false;
  read_heads_of_full_layers(model, config);
  share_keys(model, config);
  return model;
}

}  // namespace

Architecture gemma4_text(const io::Json& config) {
  Architecture model = gemma4_like(config, 512, 131'072);
  if (const char* key = "hidden_size_per_layer_input"; switchable(config, key, 256).value_or(0) != 0) {
    model.layer_input_width = size_of(config, key, 256);
    require(config, "vocab_size_per_layer_input", model.vocabulary);
  }
  if (!io::value_or(config, "enable_moe_block", false)) return model;
  const Experts experts =
      parse_experts(config, {.active = size_of(config, "top_k_experts"), .weights_sum_to_one = true});
  for (LayerSpec& layer : model.layer_specs) {
    layer.experts = experts;
    layer.shared_width = layer.mlp_width;
    layer.mlp_width = size_of(config, "moe_intermediate_size");
  }
  model.norms_experts_apart = true;
  return model;
}

// The 12B model has neither experts nor inputs for each layer.
Architecture gemma4_unified_text(const io::Json& config) { return gemma4_like(config, 1024, 262'144); }

}  // namespace patchsweep::arch::families
