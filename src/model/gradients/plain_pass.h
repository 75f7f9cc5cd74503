#pragma once

#include "src/model/gradients/packed_texts.h"
#include "src/model/gradients/tasks.h"
#include "src/model/transformer.h"

namespace patchsweep::model {

// The forward pass of every family, as its equations, for a whole model on one device. Nothing is changed in
// place, so autograd can follow it. It uses the weights that the fast pass has loaded, which get no gradient.
class PlainPass {
 public:
  // Gets each activation that can be patched, and returns what takes its place. That of the heads is
  // [rows, heads * head_dim], and any other is [rows, hidden].
  using Hook = std::function<Tensor(HookPoint at, const Tensor& activation)>;

  explicit PlainPass(const Transformer& transformer, BackwardRules rules = BackwardRules::gradient);

  const Backend& backend() const { return backend_; }

  // The stream after the last layer, [rows, hidden].
  Tensor final_states(const PackedTexts& texts, const Hook& hook) const;

  // Of the tokens that may follow some of those rows: [rows, vocabulary].
  Tensor log_probabilities(const Tensor& states, const std::vector<int64_t>& rows) const;

 private:
  Tensor embed(const PackedTexts& texts) const;
  // A layer's keys and values, each [rows, kv_heads, head_dim].
  using Keys = std::pair<Tensor, Tensor>;

  Tensor layer_inputs(const PackedTexts& texts, const Tensor& words) const;
  Tensor end_layer(const Tensor& stream, int layer, const Tensor& own_inputs) const;
  Tensor attention(const Tensor& x, int layer, const PackedTexts& texts, const Rotation& rotation,
                   std::vector<Keys>& of_layers) const;
  Tensor recurrence(const Tensor& x, int layer, const PackedTexts& texts) const;
  Tensor attend(const Tensor& queries, const Tensor& keys, const Tensor& values, int layer) const;
  Tensor feed_forward(const Tensor& stream, const Tensor& x, int layer) const;
  Tensor dense_mlp(const Tensor& x, const Weights::Branch& weights) const;
  Tensor gated(const Tensor& wide) const;
  Tensor norm(const Tensor& x, const Weights::Affine& weights) const;
  Tensor linear(const Tensor& x, const Weights::Affine& projection) const;
  Tensor with_built_in_edit(HookPoint at, const Tensor& x) const;

  const Transformer& transformer_;
  const Backend& backend_;
  const arch::Architecture& model_;
  const Weights& weights_;
  BackwardRules rules_;
};

// Answers that are scored in one plain pass.
class AnswerRows {
 public:
  // Adds the texts that the answer needs.
  void add(PackedTexts& texts, const Tokens& prompt, const Tokens& answer);

  // One for each answer, in the order in which they were added.
  Tensor log_probabilities(const PlainPass& pass, const Tensor& states) const;

 private:
  std::vector<int64_t> rows_;     // each row that predicts a token, once
  std::vector<int64_t> places_;   // for each token, its row's place among those
  std::vector<int64_t> tokens_;   // of all the answers
  std::vector<int64_t> lengths_;  // of each answer
};

// The gradients of a number by some of the tensors that it was made from.
std::vector<Tensor> gradients_of(const Tensor& number, const std::vector<Tensor>& inputs);

}  // namespace patchsweep::model
