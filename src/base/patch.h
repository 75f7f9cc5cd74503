#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "src/base/names.h"

namespace patchsweep {

using TokenId = int32_t;
using Tokens = std::vector<TokenId>;

// The places in a layer that can be read and patched, in the order that the forward pass reaches them.
// `attn` and `mlp` stand before any norm that follows the branch, the `_added` ones after it.
enum class Site { attn, attn_added, mlp, mlp_added, resid };
inline constexpr Names<Site, 5> site_names{"site", {"attn", "attn_added", "mlp", "mlp_added", "resid"}};

// Replaces the activation at every layer and position listed by `scale` times the source's.
struct Patch {
  Site site = Site::mlp;
  std::vector<int> layers;     // sorted, not empty
  std::vector<int> positions;  // sorted, not empty
  double scale = 1;
  Tokens source;                    // read at its last token
  std::optional<int> source_layer;  // unset: each layer takes the source's same layer

  void serialize(auto& archive) { archive(site, layers, positions, scale, source, source_layer); }
};

struct Prompt {
  Tokens tokens;
  // Ascending positions before which other prompts may be the same. The tokens between two cuts are always
  // computed as one batch, so a cache hit and a miss give the same floats.
  std::vector<int> cuts;

  void serialize(auto& archive) { archive(tokens, cuts); }
};

struct Sampling {
  double temperature = 1;  // 0 is greedy
  int top_k = 0;           // 0 is off
  double top_p = 1;        // 1 is off

  void serialize(auto& archive) { archive(temperature, top_k, top_p); }
};

enum class Dtype { float32, bfloat16 };
inline constexpr Names<Dtype, 2> dtype_names{"dtype", {"float32", "bfloat16"}};
constexpr int64_t bytes_of(Dtype dtype) { return dtype == Dtype::float32 ? 4 : 2; }

}  // namespace patchsweep
