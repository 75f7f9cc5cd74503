#pragma once

#include <span>
#include <vector>

#include "src/model/transformer.h"

namespace patchsweep {

// The keys and values of a text from its start, in runs that several contexts may share and none may change.
class Context {
 public:
  struct Run {
    Tensor keys_and_values;      // [layers, 2, kv_heads, tokens, head_dim]
    std::optional<Digest> name;  // of runs with one name, the shorter is the start of the longer

    int64_t length() const { return keys_and_values.size(3); }
  };

  void append(Run run) { runs_.push_back(std::move(run)); }
  Context first(int64_t tokens) const;

  int64_t length() const;
  const std::vector<Run>& runs() const { return runs_; }

 private:
  std::vector<Run> runs_;
};

// Room for a run, after any `leading` axes.
Tensor empty_run(const Transformer& model, int64_t tokens, at::IntArrayRef leading = {});

// Merges into `sum` the attention of all rows' queries over one layer of a run. The rows count as one, so the
// run is read once.
void attend_to_run(const Transformer& model, PartialAttention& sum, const Tensor& queries, const Tensor& run,
                   int layer, const Sight& sight);

// What some rows' tokens see: a context that all of the rows share, and then each row's own tokens.
//
// Own tokens follow one another, unless their positions step back. Each such step starts a branch, which sees
// the tokens before its first position but no other branch. That is how several answers follow one prompt.
class View {
 public:
  View(const Transformer& model, Context context, std::span<const int64_t> own_positions, int64_t rows);

  // For so many rows or fewer.
  Tensor attend(int layer, const Heads& heads) const;

 private:
  struct Sights {
    std::vector<Sight> own;     // of a token's own line, and then of the trunk that a branch grows from
    std::vector<Sight> shared;  // one for each run
  };

  Sights make_sights(std::span<const int64_t> positions, int64_t rows, std::optional<int64_t> window) const;

  const Transformer& model_;
  Context context_;
  Sights full_;
  Sights sliding_;
};

}  // namespace patchsweep
