// The families whose MLPs are mixtures of experts.

#include <algorithm>

#include "src/arch/families/families.h"

namespace patchsweep::arch::families {
namespace {

// gpt-oss ignores `hidden_act`, and has defaults of its own for the rope and the window.
io::Json with_defaults_of_gpt_oss(io::Json config) {
  config.erase("hidden_act");
  if (!io::has(config, "rope_parameters") && !io::has(config, "rope_scaling")) {
    config["rope_parameters"] = {{"rope_type", "yarn"},
                                 {"factor", 32},
                                 {"truncate", false},
                                 {"original_max_position_embeddings", 4096}};
  }
  if (!config.contains("sliding_window")) config["sliding_window"] = 128;
  return config;
}

}  // namespace

// transformers takes the count under either name in each family, and may save it under the other.
Experts parse_experts(const io::Json& config, const Experts& defaults) {
  constexpr int most_experts = 1024;
  const int count = size_of(config, "num_local_experts", size_of(config, "num_experts", defaults.count));
  if (count == 0) throw InputError("the config does not give num_experts; get a whole copy of the model");
  const int active = size_of(config, "num_experts_per_tok", defaults.active);
  if (count != size_of(config, "num_experts", count))
    throw InputError("num_experts and num_local_experts differ; get a whole copy of the model");
  if (count > most_experts)
    throw InputError("more than {} experts in a layer are not supported", most_experts);
  if (active > count)
    throw InputError("a token cannot use {} of {} experts; get a whole copy of the model", active, count);
  return {.count = count,
          .active = active,
          .weights_sum_to_one = defaults.weights_sum_to_one || io::value_or(config, "norm_topk_prob", false)};
}

Architecture gpt_oss(const io::Json& config) {
  require(config, "swiglu_limit", swiglu_limit);
  require(config, "swiglu_alpha", 1.702);
  const io::Json whole = with_defaults_of_gpt_oss(config);
  Architecture model = llama_like(whole, {.layers = 36,
                                          .hidden = 2880,
                                          .heads = 64,
                                          .mlp_width = 2880,
                                          .vocabulary = 201'088,
                                          .context = 131'072,
                                          .kv_heads = 8,
                                          .head_dim = 64,
                                          .norm_epsilon = 1e-5,
                                          .rope_theta = 150'000});
  model.naming = Naming::gpt_oss;
  model.has_sinks = true;
  model.activation = Activation::clamped_swiglu;
  model.qkv_bias = model.attention_output_bias = io::value_or(config, "attention_bias", true);
  model.mlp_bias = true;
  slide(model, whole, [](int layer) { return layer % 2 == 0; });
  const Experts experts = parse_experts(config, {.count = 128, .active = 4, .weights_sum_to_one = true});
  for (LayerSpec& layer : model.layer_specs) layer.experts = experts;
  return model;
}

Architecture mixtral(const io::Json& config) {
  Architecture model =
      llama_like(config, {.context = 131'072, .kv_heads = 8, .norm_epsilon = 1e-5, .rope_theta = 1e6});
  model.qkv_bias = model.attention_output_bias = false;
  if (io::has(config, "sliding_window")) slide(model, config, [](int) { return true; });
  const Experts experts = parse_experts(config, {.count = 8, .active = 2, .weights_sum_to_one = true});
  for (LayerSpec& layer : model.layer_specs) layer.experts = experts;
  return model;
}

// It has OLMo-2's norm of the queries and keys, but its other norms stand before the branches.
Architecture olmoe(const io::Json& config) {
  Architecture model = llama_like(config, {.context = 4096, .norm_epsilon = 1e-5});
  model.query_key_norm = QueryKeyNorm::across_heads;
  model.qkv_clip = switchable(config, "clip_qkv", std::nullopt);
  const Experts experts = parse_experts(config, {.count = 64, .active = 8});
  for (LayerSpec& layer : model.layer_specs) layer.experts = experts;
  return model;
}

// Unlike in Qwen3, a window applies to every layer, whatever `max_window_layers` says.
Architecture qwen3_moe(const io::Json& config) {
  Architecture model = llama_like(config, {.mlp_width = 6144, .context = 32768, .kv_heads = 4});
  model.query_key_norm = QueryKeyNorm::per_head;
  if (io::value_or(config, "use_sliding_window", false)) slide(model, config, [](int) { return true; });
  const Experts experts = parse_experts(config, {.count = 128, .active = 8});
  const auto dense_layers = io::value_or(config, "mlp_only_layers", std::vector<int>());
  const int period = size_of(config, "decoder_sparse_step", 1);
  for (int layer = 0; layer < model.layers; ++layer) {
    if ((layer + 1) % period != 0 || std::ranges::count(dense_layers, layer) > 0) continue;
    model.layer_specs[layer].experts = experts;
    model.layer_specs[layer].mlp_width = size_of(config, "moe_intermediate_size", 768);
  }
  return model;
}

}  // namespace patchsweep::arch::families
