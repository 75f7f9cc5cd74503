#include <cmath>

#include "src/arch/families/families.h"

namespace patchsweep::arch::families {

Architecture gemma2(const io::Json& config) {
  require(config, "use_bidirectional_attention", false);
  Architecture model =
      llama_like(config, {.context = 8192, .kv_heads = 4, .head_dim = 256, .tied_head = true});
  model.norm = NormKind::rms_one_plus_weight;
  model.norm_after = true;
  model.scaled_embedding = true;
  model.activation =
      parse_activation(io::value_or<std::string>(config, "hidden_activation", "gelu_pytorch_tanh"));
  model.attention_scale = 1 / std::sqrt(io::value_or(config, "query_pre_attn_scalar", 256.0));
  model.score_cap = switchable(config, "attn_logit_softcapping", 50);
  model.logit_cap = switchable(config, "final_logit_softcapping", 30);
  slide(model, config, [](int layer) { return layer % 2 == 0; });
  return model;
}

}  // namespace patchsweep::arch::families
