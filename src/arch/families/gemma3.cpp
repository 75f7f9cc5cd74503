#include <cmath>

#include "src/arch/families/families.h"

namespace patchsweep::arch::families {

// MedGemma is of this family too.
Architecture gemma3_text(const io::Json& config) {
  require(config, "use_bidirectional_attention", false);
  Architecture model = llama_like(config, {.layers = 26,
                                           .hidden = 2304,
                                           .heads = 8,
                                           .mlp_width = 9216,
                                           .vocabulary = 262'208,
                                           .context = 131'072,
                                           .kv_heads = 4,
                                           .head_dim = 256,
                                           .tied_head = true,
                                           .rope_theta = 1e6});
  model.sliding_rope = parse_sliding_rope(config, io::value_or(config, "rope_local_base_freq", 1e4));
  model.norm = NormKind::rms_one_plus_weight;
  model.norm_after = true;
  model.query_key_norm = QueryKeyNorm::per_head;
  model.scaled_embedding = true;
  model.activation =
      parse_activation(io::value_or<std::string>(config, "hidden_activation", "gelu_pytorch_tanh"));
  model.attention_scale = 1 / std::sqrt(io::value_or(config, "query_pre_attn_scalar", 256.0));
  // transformers caps no attention scores in this family, whatever the config says.
  model.logit_cap = switchable(config, "final_logit_softcapping", std::nullopt);
  const int period = size_of(config, "sliding_window_pattern", 6);
  slide(model, config, [&](int layer) { return (layer + 1) % period != 0; });
  return model;
}

}  // namespace patchsweep::arch::families
