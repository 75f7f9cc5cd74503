#include "src/arch/families/families.h"

namespace patchsweep::arch::families {

Architecture mistral(const io::Json& config) {
  Architecture model = llama_like(config, {.context = 131072, .kv_heads = 8});
  model.qkv_bias = model.attention_output_bias = false;
  slide(model, config, [](int) { return true; });
  return model;
}

Architecture ministral3(const io::Json& given) {
  io::Json config = given;
  if (!io::has(config, "rope_parameters") && !io::has(config, "rope_scaling")) {
    config["rope_parameters"] = {{"rope_type", "yarn"},
                                 {"rope_theta", 1e6},
                                 {"factor", 16},
                                 {"original_max_position_embeddings", 16'384},
                                 {"mscale", 1},
                                 {"mscale_all_dim", 1},
                                 {"llama_4_scaling_beta", 0.1}};
  }
  Architecture model =
      llama_like(config, {.context = 262'144, .kv_heads = 8, .head_dim = 128, .norm_epsilon = 1e-5});
  model.qkv_bias = model.attention_output_bias = false;
  if (io::has(config, "sliding_window")) slide(model, config, [](int) { return true; });
  const io::Json rope =
      io::value_or(config, "rope_scaling", io::value_or(config, "rope_parameters", io::Json()));
  model.rope->query_growth = {rope.at("llama_4_scaling_beta"), original_context_of(config, model.context)};
  return model;
}

}  // namespace patchsweep::arch::families
