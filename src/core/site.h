#pragma once

#include <cstdint>

#include "src/base/names.h"

namespace patchsweep {

// The places in a layer that can be read and patched, in the order that the forward pass reaches them.
// `attn` and `mlp` stand before any norm that follows the branch, the `_added` ones after it.
enum class Site { attn, attn_added, mlp, mlp_added, resid };
inline constexpr Names<Site, 5> site_names{"site", {"attn", "attn_added", "mlp", "mlp_added", "resid"}};

// These ids are hashed into stored identities, so none may ever change.
constexpr int32_t stored_id(Site value) {
  switch (value) {
    case Site::attn: return 0;
    case Site::attn_added: return 1;
    case Site::mlp: return 2;
    case Site::mlp_added: return 3;
    case Site::resid: return 4;
  }
  return -1;
}

// One activation of a prompt.
struct CapturePoint {
  Site site = Site::resid;
  int layer = 0;
  int position = 0;

  void serialize(auto& archive) { archive(site, layer, position); }
};

}  // namespace patchsweep
