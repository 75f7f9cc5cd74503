#include "src/arch/families/families.h"

namespace patchsweep::arch::families {

// Phi-4 is of this family too.
Architecture phi3(const io::Json& config) {
  io::Json filled = config;
  filled.emplace("original_max_position_embeddings", 4096);
  filled.emplace("sliding_window", nullptr);
  Architecture model = llama_like(filled, {.layers = 32,
                                           .hidden = 3072,
                                           .heads = 32,
                                           .mlp_width = 8192,
                                           .vocabulary = 32064,
                                           .context = 4096,
                                           .norm_epsilon = 1e-5,
                                           .may_turn_part_of_head = true});
  model.naming = Naming::phi3;
  model.qkv_bias = model.attention_output_bias = false;
  slide(model, filled, [](int) { return true; });
  return model;
}

}  // namespace patchsweep::arch::families
