#include "src/arch/families/families.h"

namespace patchsweep::arch::families {

Architecture llama(const io::Json& config) {
  Architecture model = llama_like(config, {});
  model.mlp_bias = io::value_or(config, "mlp_bias", false);
  return model;
}

}  // namespace patchsweep::arch::families
