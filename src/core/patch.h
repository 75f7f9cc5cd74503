#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "src/base/hash.h"
#include "src/base/names.h"

namespace patchsweep {

using TokenId = int32_t;
using Tokens = std::vector<TokenId>;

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

struct Prompt {
  Tokens tokens;
  // Ascending positions before which other prompts may be the same. The tokens between two cuts are always
  // computed as one batch, so a cache hit and a miss give the same floats.
  std::vector<int> cuts;

  void serialize(auto& archive) { archive(tokens, cuts); }
};

// Vectors for each layer: the mean of some prompts' activations, less the mean of others'.
struct Source {
  std::vector<Prompt> added;
  std::vector<Prompt> subtracted;
  int tokens_read = 1;  // at the end of each prompt; each gives a vector
  Digest identity;      // of the above

  void serialize(auto& archive) { archive(added, subtracted, tokens_read, identity); }
};

// With v the source's vector, an activation x becomes: scale * v, x + scale * v, 0, or x less scale times its
// part along v.
enum class Operation { replace, add, zero, remove };
inline constexpr Names<Operation, 4> operation_names{"way to patch", {"replace", "add", "zero", "remove"}};

// These ids are hashed into stored identities, so none may ever change.
constexpr int32_t stored_id(Operation value) {
  switch (value) {
    case Operation::replace: return 0;
    case Operation::add: return 1;
    case Operation::zero: return 2;
    case Operation::remove: return 3;
  }
  return -1;
}

// Changes the activation at every layer and position listed.
struct Patch {
  Site site = Site::mlp;
  Operation operation = Operation::replace;
  std::vector<int> layers;     // sorted, not empty
  std::vector<int> positions;  // sorted, not empty
  double scale = 1;
  std::shared_ptr<const Source> source;  // null for `zero`
  std::optional<int> source_layer;       // unset: each layer takes the source's same layer
  // The position that takes the source's first vector, and each later one the next. Unset: all take its one.
  std::optional<int> first_aligned;
  std::optional<int> lasts_from;  // the prompt's length, if every token after the prompt is patched too
  std::optional<Digest>
      random;  // the stream of random vectors that stand in for the source's, at their norms

  void serialize(auto& archive) {
    archive(site, operation, layers, positions, scale, source, source_layer, first_aligned, lasts_from,
            random);
  }
};

struct Sampling {
  double temperature = 1;  // 0 is greedy
  int top_k = 0;           // 0 is off
  double top_p = 1;        // 1 is off
  bool is_paired = false;  // several cells draw with the same random numbers

  void serialize(auto& archive) { archive(temperature, top_k, top_p, is_paired); }
};

enum class Dtype { float32, bfloat16 };
inline constexpr Names<Dtype, 2> dtype_names{"dtype", {"float32", "bfloat16"}};
constexpr int64_t bytes_of(Dtype dtype) { return dtype == Dtype::float32 ? 4 : 2; }

// These ids are hashed into stored identities, so none may ever change.
constexpr int32_t stored_id(Dtype value) {
  switch (value) {
    case Dtype::float32: return 0;
    case Dtype::bfloat16: return 1;
  }
  return -1;
}

}  // namespace patchsweep
