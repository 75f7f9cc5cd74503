#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "src/base/hash.h"
#include "src/core/site.h"
#include "src/core/tokens.h"

namespace patchsweep {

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

}  // namespace patchsweep
