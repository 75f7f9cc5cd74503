#include "src/arch/families/families.h"

namespace patchsweep::arch::families {

Architecture mistral(const io::Json& config) {
  Architecture model = llama_like(config, {.context = 131072, .kv_heads = 8});
  model.qkv_bias = model.attention_output_bias = false;
  slide(model, config, [](int) { return true; });
  return model;
}

}  // namespace patchsweep::arch::families
