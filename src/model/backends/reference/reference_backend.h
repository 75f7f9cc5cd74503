#pragma once

#include "src/model/backend.h"

namespace patchsweep::model {

// Each step as its equations, in plain libtorch. The fast backends derive from it and override what is hot.
class ReferenceBackend : public Backend {
 public:
  using Backend::Backend;

  std::unique_ptr<AttentionPlan> plan_attention(Batch& batch, int64_t sequences, int window,
                                                const arch::HeadShard& heads) const override;
  Tensor tensor_of(const InputList<int32_t>& list) const override;
  void look_up(const Weight& matrix, const InputList<int32_t>& rows, const Tensor& into) const override;
  void linear(const Tensor& x, const Weights::Affine& projection, const Tensor& into) const override;
  Tensor add_and_norm(const Tensor& stream, const Tensor& branch, const Weights::Affine* norm) const override;
  void norm_in_place(const Tensor& x, const Weights::Affine& norm) const override;
  Tensor activate(const Tensor& wide) const override;
  Routing route(const Tensor& scores, const arch::Experts& experts) const override;
  void mix_experts(const Tensor& x, const Routing& routing, const Weights::Branch& experts,
                   const Tensor& into) const override;
  Tensor square_sums(const Tensor& qkv, const arch::HeadShard& heads, float query_factor,
                     float key_factor) const override;
  Tensor attend(const AttentionInputs& inputs) const override;
  Tensor recur(const RecurrentInputs& inputs) const override;
  void gate(const Tensor& x, const Tensor& gates) const override;
  void edit(const Tensor& x, const InputList<RowEdit>& edits, const Tensor& vectors) const override;
  void copy_rows(const Tensor& from, const InputList<RowCopy>& copies, const Tensor& to) const override;
  void move_keys(const Tensor& pool, std::span<const KvMove> moves) const override;
  Tensor sampling_weights(const Tensor& logits, const Sampling& sampling) const override;

 protected:
  bool has_rms_norm() const;

  // Puts some rows through one expert, with this backend's own steps. It gives float32.
  Tensor run_expert(const Tensor& rows, const Weights::Branch& experts, int64_t expert) const;

  // Gemma multiplies by one plus its norms' weights.
  float norm_weight_offset() const {
    return architecture().norm == arch::NormKind::rms_one_plus_weight ? 1 : 0;
  }

  // Zeroes the weights that top-k and then top-p leave out. Those that tie with the last one kept stay.
  static void keep_likeliest(const Tensor& weights, const Sampling& sampling);

 private:
  Tensor normalized(const Tensor& x, const Weights::Affine& norm) const;
  Tensor normalized_heads(const Tensor& heads, const Weights::Affine& norm, const Tensor& mean_squares,
                          int64_t column) const;
  Tensor of_unit_size(const Tensor& x) const;
  Tensor take_run(const RecurrentRun& run, const RecurrentInputs& inputs) const;
  Tensor attend_one(const Tensor& queries, const Sequence& sequence, int window,
                    const AttentionInputs& inputs) const;
};

}  // namespace patchsweep::model
