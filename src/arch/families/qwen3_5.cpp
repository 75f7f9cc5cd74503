// Qwen3.5 and its successors, three in four of whose layers are recurrent.

#include "src/arch/families/families.h"

namespace patchsweep::arch::families {
namespace {

bool is_attention(const std::string& layer_type) {
  if (layer_type != "full_attention" && layer_type != "linear_attention")
    throw InputError("layers of type '{}' are not supported in this family; choose another model",
                     layer_type);
  return layer_type == "full_attention";
}

Architecture with_recurrent_layers(io::Json config, Defaults defaults) {
  require(config, "hidden_act", "silu");
  require(config, "linear_conv_kernel_dim", convolution_taps);
  config.emplace("partial_rotary_factor", 0.25);
  defaults.heads = 16;
  defaults.vocabulary = 248'320;
  defaults.context = 32'768;
  defaults.head_dim = 256;
  defaults.may_turn_part_of_head = true;
  Architecture model = llama_like(config, defaults);
  model.norm = NormKind::rms_one_plus_weight;
  model.query_key_norm = QueryKeyNorm::per_head;
  model.gates_heads = true;

  const Heads heads{size_of(config, "linear_num_value_heads", 32),
                    size_of(config, "linear_num_key_heads", 16),
                    size_of(config, "linear_value_head_dim", 128)};
  model.recurrent_key_dim = size_of(config, "linear_key_head_dim", 128);
  if (heads.count % heads.kv_count != 0)
    throw InputError("{} value heads cannot share {} key heads; get a whole copy of the model", heads.count,
                     heads.kv_count);
  if (model.recurrent_key_dim > widest_recurrent_key)
    throw InputError("recurrent keys of more than {} numbers are not supported", widest_recurrent_key);
  const int period = size_of(config, "full_attention_interval", 4);
  for (int layer = 0; layer < model.layers; ++layer) {
    const bool attends = io::has(config, "layer_types") ? is_attention(config["layer_types"].at(layer))
                                                        : (layer + 1) % period == 0;
    model.layer_specs[layer].is_recurrent = !attends;
    if (!attends) model.layer_specs[layer].own_heads = heads;
  }
  return model;
}

}  // namespace

Architecture qwen3_5_text(const io::Json& config) {
  return with_recurrent_layers(config, {.layers = 32, .hidden = 4096, .mlp_width = 12'288, .kv_heads = 4});
}

Architecture qwen3_5_moe_text(const io::Json& config) {
  Architecture model =
      with_recurrent_layers(config, {.layers = 40, .hidden = 2048, .mlp_width = 512, .kv_heads = 2});
  const Experts experts = parse_experts(config, {.count = 256, .active = 8, .weights_sum_to_one = true});
  for (LayerSpec& layer : model.layer_specs) {
    layer.experts = experts;
    layer.mlp_width = size_of(config, "moe_intermediate_size", 512);
    layer.shared_width = size_of(config, "shared_expert_intermediate_size", 512);
  }
  return model;
}

}  // namespace patchsweep::arch::families
