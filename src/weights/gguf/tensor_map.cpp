#include "src/weights/gguf/tensor_map.h"

#include <numeric>

#include "src/base/strings.h"

namespace patchsweep::weights {
namespace {

// By transformers' name, without its layer, its expert and its ending.
const std::map<std::string, std::string>& gguf_names() {
  static const std::map<std::string, std::string> all{
      {"model.embed_tokens", "token_embd"},
      {"model.norm", "output_norm"},
      {"lm_head", "output"},
      {"model.embed_tokens_per_layer", "per_layer_token_embd"},
      {"model.per_layer_model_projection", "per_layer_model_proj"},
      {"model.per_layer_projection_norm", "per_layer_proj_norm"},
      {"input_layernorm", "attn_norm"},
      {"post_attention_layernorm", "post_attention_norm"},
      {"pre_feedforward_layernorm", "ffn_norm"},
      {"pre_feedforward_layernorm_2", "pre_ffw_norm_2"},
      {"post_feedforward_layernorm", "post_ffw_norm"},
      {"post_feedforward_layernorm_1", "post_ffw_norm_1"},
      {"post_feedforward_layernorm_2", "post_ffw_norm_2"},
      {"self_attn.q_proj", "attn_q"},
      {"self_attn.k_proj", "attn_k"},
      {"self_attn.v_proj", "attn_v"},
      {"self_attn.o_proj", "attn_output"},
      {"self_attn.q_norm", "attn_q_norm"},
      {"self_attn.k_norm", "attn_k_norm"},
      {"self_attn.sinks", "attn_sinks.weight"},
      {"linear_attn.in_proj_qkv", "attn_qkv"},
      {"linear_attn.in_proj_z", "attn_gate"},
      {"linear_attn.in_proj_b", "ssm_beta"},
      {"linear_attn.in_proj_a", "ssm_alpha"},
      {"linear_attn.conv1d", "ssm_conv1d"},
      {"linear_attn.A_log", "ssm_a"},
      {"linear_attn.dt_bias", "ssm_dt.bias"},
      {"linear_attn.norm", "ssm_norm"},
      {"linear_attn.out_proj", "ssm_out"},
      {"mlp.gate_proj", "ffn_gate"},
      {"mlp.up_proj", "ffn_up"},
      {"mlp.down_proj", "ffn_down"},
      {"mlp.gate", "ffn_gate_inp"},
      {"mlp.router", "ffn_gate_inp"},
      {"router.proj", "ffn_gate_inp"},
      {"router.scale", "ffn_gate_inp.scale"},
      {"router.per_expert_scale", "ffn_down_exps.scale"},
      {"gate_proj", "ffn_gate_exps"},
      {"gate_up_proj", "ffn_gate_exps"},
      {"up_proj", "ffn_up_exps"},
      {"down_proj", "ffn_down_exps"},
      {"mlp.shared_expert.gate_proj", "ffn_gate_shexp"},
      {"mlp.shared_expert.up_proj", "ffn_up_shexp"},
      {"mlp.shared_expert.down_proj", "ffn_down_shexp"},
      {"mlp.shared_expert_gate", "ffn_gate_inp_shexp"},
      {"per_layer_input_gate", "inp_gate"},
      {"per_layer_projection", "proj"},
      {"post_per_layer_input_norm", "post_norm"},
      {"layer_scalar", "layer_output_scale.weight"}};
  return all;
}

// A name of the layout, taken apart.
struct LayoutName {
  std::optional<int> layer;
  std::string module;
  std::string ending;  // empty for a tensor that is not a module's weight or bias

  explicit LayoutName(const arch::StoredBlock& block) : module(block.name) {
    for (const std::string_view own : {".weight", ".bias"}) {
      if (module.ends_with(own)) ending = own;
    }
    module.resize(module.size() - ending.size());
    constexpr std::string_view layers = "model.layers.";
    if (!module.starts_with(layers)) return;
    const size_t end = module.find('.', layers.size());
    layer = static_cast<int>(parse_integer(module.substr(layers.size(), end - layers.size())).value());
    module.erase(0, block.expert ? module.rfind('.') + 1 : end + 1);
  }

  std::string stored(std::string_view own) const {
    return fmt::format("{}{}{}", layer ? fmt::format("blk.{}.", *layer) : "", own, ending);
  }
};

// The places of `count` numbers, of which those from `first` on are [..., outer, inner, size], and are stored
// as
// [..., inner, outer, size].
std::vector<int64_t> with_axes_swapped(int64_t count, int64_t first, int64_t outer, int64_t inner,
                                       int64_t size) {
  std::vector<int64_t> places(count);
  std::iota(places.begin(), places.end(), 0);
  for (int64_t i = 0; i < count - first; ++i) {
    const int64_t within = i / size % (outer * inner);
    places[first + i] += (within % inner * outer + within / inner - within) * size;
  }
  return places;
}

// llama.cpp takes the value heads in turns over the key heads, where transformers keeps each key head's
// together.
void regroup_value_heads(GgufPlace& place, const LayoutName& name, const arch::Heads& heads) {
  const int64_t values = int64_t{heads.count} * heads.dim;
  const auto order = [&](int64_t count, int64_t size) {
    return with_axes_swapped(count, count - heads.count * size, heads.kv_count, heads.count / heads.kv_count,
                             size);
  };
  const std::string part = name.module.substr(name.module.find('.') + 1);
  if (part == "out_proj") {
    place.column_order = order(values, heads.dim);
  } else if (part == "in_proj_qkv" || part == "conv1d" || part == "in_proj_z") {
    place.row_order = order(place.rows, heads.dim);
  } else if (part != "norm") {
    place.row_order = order(place.rows, 1);
  }
}

// Later converters join two matrices of a recurrent layer that have the same input, and two more.
void look_in_joined_tensors(GgufPlace& place, const LayoutName& name, const io::Gguf& file) {
  static const std::map<std::string, std::pair<const char*, bool>> joined_and_is_second{
      {"linear_attn.in_proj_qkv", {"attn_qkv_gate", false}},
      {"linear_attn.in_proj_z", {"attn_qkv_gate", true}},
      {"linear_attn.in_proj_b", {"ssm_beta_alpha", false}},
      {"linear_attn.in_proj_a", {"ssm_beta_alpha", true}}};
  if (!joined_and_is_second.contains(name.module)) return;
  const auto [joined, is_second] = joined_and_is_second.at(name.module);
  const auto found = file.tensors.find(name.stored(joined));
  if (found == file.tensors.end() || found->second.shape[0] <= place.rows) return;
  place.names = {found->first};
  place.first_row = is_second ? found->second.shape[0] - place.rows : 0;
  place.rows = found->second.shape[0];
}

void place_expert(GgufPlace& place, const LayoutName& name, int expert, const io::Gguf& file) {
  const std::string fused = name.stored("ffn_gate_up_exps");
  if (name.module == "gate_up_proj") {
    place.names.push_back(name.stored("ffn_up_exps"));
    place.rows /= 2;
  } else if (name.module != "down_proj" && file.tensors.contains(fused)) {
    place.names = {fused};
    place.first_row = name.module == "up_proj" ? place.rows : 0;
    place.rows *= 2;
  }
  place.first_row += expert * place.rows;
}

}  // namespace

GgufPlace place_in(const io::Gguf& file, const arch::Architecture& model, const arch::StoredBlock& block) {
  const LayoutName name(block);
  GgufPlace place{.names = {name.stored(gguf_names().at(name.module))},
                  .rows = block.shape.size() == 2 ? block.all_outputs() : block.shape[0]};
  // Most families call this norm after the MLP that it serves, if no norm follows their branches.
  if (name.module == "post_attention_layernorm" && !model.norm_after &&
      !file.tensors.contains(place.names[0]))
    place.names = {name.stored("ffn_norm")};
  if (name.module == "lm_head" && !file.tensors.contains(place.names[0])) place.names = {"token_embd.weight"};
  if (block.expert) place_expert(place, name, *block.expert, file);

  // In these families llama.cpp turns neighbouring numbers together, and transformers the two halves of a
  // head.
  const io::Json& family = file.keys.at("general.architecture");
  const bool is_turned = name.module == "self_attn.q_proj" || name.module == "self_attn.k_proj";
  if (is_turned && (family == "llama" || family == "mistral3"))
    place.row_order = with_axes_swapped(place.rows, 0, 2, model.head_dim / 2, 1);
  if (name.module.starts_with("linear_attn."))
    regroup_value_heads(place, name, model.heads_of(name.layer.value()));

  look_in_joined_tensors(place, name, file);

  if (name.module == "linear_attn.A_log") place.change = GgufPlace::Change::negative_exponential;
  if (model.norm == arch::NormKind::rms_one_plus_weight && name.module.ends_with("norm") &&
      name.module != "linear_attn.norm")
    place.change = GgufPlace::Change::plus_one;
  return place;
}

}  // namespace patchsweep::weights
