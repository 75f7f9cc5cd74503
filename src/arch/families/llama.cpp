#include "src/arch/families/families.h"

namespace patchsweep::families {

Architecture llama(const Json& config) {
  Architecture model = llama_like(config, {});
  model.mlp_bias = value_or(config, "mlp_bias", false);
  return model;
}

}  // namespace patchsweep::families
