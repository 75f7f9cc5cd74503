#include "src/arch/families/families.h"

namespace patchsweep::arch::families {

namespace {

Architecture qwen(const io::Json& config, std::optional<int> head_dim) {
  Architecture model = llama_like(config, {.context = 32768, .kv_heads = 32, .head_dim = head_dim});
  if (io::value_or(config, "use_sliding_window", false)) {
    slide(model, config, [&](int layer) { return layer >= io::value_or(config, "max_window_layers", 28); });
  }
  return model;
}

}  // namespace

Architecture qwen2(const io::Json& config) {
  Architecture model = qwen(config, std::nullopt);
  model.qkv_bias = true;
  model.attention_output_bias = false;
  return model;
}

Architecture qwen3(const io::Json& config) {
  Architecture model = qwen(config, 128);
  model.query_key_norm = QueryKeyNorm::per_head;
  return model;
}

}  // namespace patchsweep::arch::families
