#pragma once

#include <span>
#include <vector>

#include "src/model/attention.h"
#include "src/model/transformer.h"

namespace patchsweep {

// The keys and values of a text from its start, in runs that several contexts may share and none may change.
class Context {
 public:
  // run: [layers, 2, kv_heads, tokens, head_dim].
  void append(Tensor run);
  Context first(int64_t tokens) const;

  int64_t length() const;
  const std::vector<Tensor>& runs() const { return runs_; }

 private:
  std::vector<Tensor> runs_;
};

// Room for a run, after any `leading` axes.
Tensor empty_run(const Transformer& model, int64_t tokens, at::IntArrayRef leading = {});

// What some rows' queries see: a context that all of the rows share, and then each row's own tokens.
//
// Own tokens follow one another, unless their positions step back. Each such step starts a branch, which sees
// the tokens before its first position but no other branch. That is how several answers follow one prompt.
class View {
 public:
  // The queries are the last `queries` of the own tokens.
  View(const Transformer& model, Context context, std::span<const int64_t> own_positions, int64_t queries,
       int64_t rows);

  // queries: [rows or fewer, queries, heads, head_dim]. keys and values: [rows, kv_heads, own tokens,
  // head_dim].
  Tensor attend(int layer, const Tensor& queries, const Tensor& keys, const Tensor& values) const;

 private:
  // An undefined mask hides nothing beyond what causality does.
  struct Masks {
    Tensor own;
    std::vector<Tensor> shared;  // one for each run, [rows * queries, the run's tokens]
  };

  Masks make_masks(std::span<const int64_t> positions, int64_t queries, int64_t rows, int64_t window) const;

  const Transformer& model_;
  Context context_;
  Masks full_;
  Masks sliding_;
};

}  // namespace patchsweep
