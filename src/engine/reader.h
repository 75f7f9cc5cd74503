#pragma once

#include "src/arch/memory.h"
#include "src/engine/context.h"
#include "src/engine/loaded_patch.h"
#include "src/engine/tasks.h"
#include "src/engine/tensor_cache.h"

namespace patchsweep {

using Visitor = decltype(Pass::visit);

// Tokens that follow a context, as one row, set up for a forward pass that keeps their keys and values.
class RowPass {
 public:
  RowPass(const Transformer& model, const Context& context, std::span<const TokenId> tokens,
          std::span<const int64_t> positions);
  RowPass(const RowPass&) = delete;
  RowPass& operator=(const RowPass&) = delete;
  ~RowPass() = default;

  Tensor embedded;  // [1, tokens, hidden]
  Tensor run;       // filled by the pass
  Pass pass;

 private:
  View view_;
};

// A prompt that the model has read.
struct Reading {
  Context context;
  Tensor last_state;  // [1, hidden]: the stream after the last layer at the last token
};

// Reads prompts, and remembers what other prompts and cells will need again. Only unpatched work is ever
// cached, so no patch can leak from one cell into another.
class Reader {
 public:
  Reader(const Transformer& model, int64_t cache_bytes);

  const Transformer& model() const { return model_; }
  const Footprint& footprint() const { return footprint_; }
  TensorCache& cache() { return cache_; }
  void forget() {
    cache_.clear();
    sources_.clear();
  }

  // The prompt up to its last cut at or before `position`.
  Context shared_start(const Prompt& prompt, int position);

  Reading read(const Prompt& prompt, const std::optional<Patch>& patch);

  // Runs the prompt from the end of `context` on. `watch` sees each activation after the patch.
  Reading read_rest(const Prompt& prompt, Context context, const std::optional<Patch>& patch,
                    const Visitor& watch);

  LoadedPatch load(const Patch& patch);

 private:
  Tensor mean_of(const std::vector<Prompt>& prompts, int tokens_read, Site site);
  Reading read_clean(const Prompt& prompt, int length);
  Reading extend(Context context, std::span<const TokenId> tokens, const Visitor& visit) const;

  const Transformer& model_;
  Footprint footprint_;  // of the group's largest rank, so the same on all
  TensorCache cache_;
  TensorCache sources_;  // apart, since they are small and a long prompt would push them out
};

std::vector<int64_t> consecutive(int64_t first, int64_t count);

}  // namespace patchsweep
