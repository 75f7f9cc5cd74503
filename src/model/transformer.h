#pragma once

#include <functional>

#include "src/model/collective.h"
#include "src/model/kernels.h"

namespace patchsweep {

// Each [rows, tokens, this rank's heads, head_dim]; queries and keys are rotated.
struct Heads {
  Tensor queries;
  Tensor keys;
  Tensor values;
};

// What a caller brings to a forward pass: where its tokens stand, what they see, and what it reads or
// changes.
struct Pass {
  Rotation rotation;
  // Returns a tensor shaped as the queries.
  std::function<Tensor(int layer, const Heads&)> attend;
  // May be empty. The activation is [rows, tokens, hidden]; it may be changed in place, and is overwritten
  // later.
  std::function<void(int layer, Site, const Tensor& activation)> visit;
};

// The forward pass of every family, on any device, whole or as one rank's part.
//
// A layer is two stages, attention and then the MLP. A stage computes a branch from the residual stream and
// adds it back. Callers may drive the stages themselves, to start a row half-way up the model.
class Transformer {
 public:
  Transformer(Architecture architecture, const BlockReader& read, const at::TensorOptions& options,
              std::unique_ptr<Kernels> kernels, Collective& group);

  const Architecture& architecture() const { return architecture_; }
  const Kernels& kernels() const { return *kernels_; }
  AttentionOptions attention_options() const {
    return {architecture_.attention_scale, architecture_.score_cap};
  }
  const Shard& shard() const { return shard_; }
  const at::TensorOptions& options() const { return options_; }
  at::Device device() const { return options_.device(); }
  int group_size() const { return group_.size(); }
  int64_t work_done() const { return work_done_; }

  int stages() const { return 2 * architecture_.layers; }
  static int stage_of(int layer, Site site) { return 2 * layer + (site <= Site::attn_added ? 0 : 1); }

  // tokens and positions: [rows, tokens].
  Tensor embed(const Tensor& tokens, const Tensor& positions) const;
  Rotation rotation(const Tensor& positions) const;

  // stream and branch: [rows, tokens, hidden]. `add_branch` overwrites the branch with the new stream.
  Tensor branch(int stage, const Tensor& stream, const Pass& pass) const;
  Tensor add_branch(int stage, const Tensor& stream, Tensor branch, const Pass& pass) const;
  Tensor forward(Tensor stream, const Pass& pass) const;

  // stream: [rows, hidden]. Returns float32 [rows, vocabulary].
  Tensor logits(const Tensor& stream) const;

  // The first rank's tokens, on every rank. Ranks whose floats differ in the last bit still go on alike.
  std::vector<int64_t> agree_on(const Tensor& tokens) const;

  // Call before reading a result to the host, which would wait for a lost rank for ever.
  void wait_for_group() const { group_.wait(); }

 private:
  Tensor attention(int layer, const Tensor& input, const Pass& pass) const;
  void normalize_heads(const Weights::Layer& layer, const Heads& heads) const;
  Tensor norm(const Tensor& x, const Weights::Affine& weights) const;
  Tensor summed(Tensor part) const;
  const Weights::Branch& weights_of(int stage) const;

  Architecture architecture_;
  Collective& group_;
  Shard shard_;
  at::TensorOptions options_;
  std::unique_ptr<Kernels> kernels_;
  Weights weights_;
  Tensor frequencies_;
  mutable int64_t work_done_ = 0;  // tokens times stages
};

}  // namespace patchsweep
