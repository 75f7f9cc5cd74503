#include "src/arch/families/families.h"

namespace patchsweep::arch::families {

// OLMo-2 with a window in three layers of four. Only the full layers scale their rope.
Architecture olmo3(const io::Json& config) {
  constexpr double theta = 500'000;
  Architecture model = llama_like(config, {.layers = 32,
                                           .hidden = 4096,
                                           .heads = 32,
                                           .mlp_width = 11008,
                                           .vocabulary = 50304,
                                           .norm_epsilon = 1e-5,
                                           .rope_theta = theta});
  model.sliding_rope = parse_sliding_rope(config, io::value_or(config, "rope_theta", theta));
  model.norm_before = false;
  model.norm_after = true;
  model.query_key_norm = QueryKeyNorm::across_heads;
  slide(model, config, [](int layer) { return (layer + 1) % 4 != 0; });
  return model;
}

}  // namespace patchsweep::arch::families
