#include "src/arch/families/families.h"

namespace patchsweep::arch::families {

Architecture olmo2(const io::Json& config) {
  Architecture model = llama_like(config, {.norm_epsilon = 1e-5});
  model.norm_before = false;
  model.norm_after = true;
  model.query_key_norm = QueryKeyNorm::across_heads;
  return model;
}

}  // namespace patchsweep::arch::families
