#pragma once

#include "src/model/backend.h"
#include "src/model/kv_memory.h"
#include "src/model/recurrence/memory.h"
#include "src/model/rope.h"
#include "src/model/row_editor.h"

namespace patchsweep::model {

// What lasts from one pass to the next.
struct PassMemory {
  const KvMemory& keys;
  RecurrentMemory& recurrent;
  const Tensor& vectors;  // float32 [count, hidden]
};

// The forward pass of every family, on any backend, whole or as one rank's part.
class Transformer {
 public:
  Transformer(Backend& backend, const arch::WeightStore& store, Dtype dtype, Collective& group);

  const Backend& backend() const { return backend_; }
  const Weights& weights() const { return weights_; }
  float embedding_factor() const { return embedding_factor_; }

  // The angles of the layers that see all keys, and those of the sliding ones.
  std::pair<Rotation, Rotation> rotations_at(const Tensor& positions) const;

  void forward(Batch& batch, const PassMemory& memory) const;

  // From the stream after the last layer, [rows, hidden], to float32 [rows, vocabulary].
  Tensor logits(const Tensor& stream) const;

  // Sums float32 numbers over the group, in place and in any order. That suits numbers that only one rank
  // has.
  void sum_over_group(const Tensor& part) const;

 private:
  struct Pass {
    const Batch& batch;
    const PassMemory& memory;
    InputList<int32_t> embedding_rows;
    std::vector<std::shared_ptr<const AttentionPlan>> plans;  // by layer
    RecurrentPlan recurrence;
    RowEditor::Rounds built_in_edits;
  };

  std::vector<std::shared_ptr<const AttentionPlan>> plan_attention(Batch& batch) const;
  std::vector<int32_t> embedding_rows(const Tokens& tokens) const;

  void run_layers(const Pass& pass) const;
  void embed(const Pass& pass, const Tensor& into) const;
  void compute_branch(const Pass& pass, int stage, const Tensor& stream, const Tensor& input,
                      const Rotation& rotation, const Tensor& into) const;
  void run_hooks(const Pass& pass, HookPoint at, const Tensor& activation) const;
  Tensor run_head_hooks(const Pass& pass, int layer, const Tensor& heads) const;
  void sum_in_rank_order(const Tensor& part) const;
  Tensor keep_rows(const Tensor& x, const InputList<RowCopy>& kept) const;
  Tensor project(const Tensor& x, const Weights::Affine& projection, const at::TensorOptions& type) const;

  // These are in branches.cpp.
  Tensor attention(const Pass& pass, int layer, const Tensor& input, const Rotation& rotation) const;
  Tensor recurrence(const Pass& pass, int layer, const Tensor& input) const;
  void feed_forward(const Pass& pass, int layer, const Tensor& stream, const Tensor& input,
                    const Tensor& into) const;
  void dense_mlp(const Tensor& input, const Weights::Branch& weights, const Tensor& into) const;
  Routing route(const Pass& pass, int layer, const Tensor& stream, const Tensor& input) const;
  Tensor layer_inputs(const Pass& pass) const;
  void end_layer(int layer, const Tensor& stream, const Tensor& layer_input) const;

  Backend& backend_;
  const arch::Architecture& architecture_;
  Collective& group_;
  Weights weights_;
  RowEditor editor_;
  float embedding_factor_ = 1;
  std::optional<RotaryEmbedding> rope_;
  std::optional<RotaryEmbedding> sliding_rope_;
};

}  // namespace patchsweep::model
