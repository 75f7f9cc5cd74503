#pragma once

#include "src/model/weights.h"

// A recurrent layer (Gated DeltaNet; Yang, Kautz and Hatamizadeh, arXiv 2412.06464) in plain libtorch,
// through which gradients can flow. Each head has a state S of [key, value], which each token changes and
// then reads:
//
//   S ← decay · S;   S ← S + key ⊗ strength · (value − Sᵀ key);   output = Sᵀ query

namespace patchsweep::model {

// What the rule takes of some tokens. The first axis of each is the heads, and the second the tokens.
struct DeltaInputs {
  Tensor queries;
  Tensor keys;
  Tensor values;
  Tensor log_decays;
  Tensor strengths;
};

// `records` is float32, and begins with the tokens that the convolution reads before the first.
DeltaInputs delta_inputs(const Tensor& records, const Weights::Recurrence& weights,
                         const arch::RecurrentShape& shape);

// Both give [tokens, heads, dim]. The first takes one token at a time, and advances `state`, which is [heads,
// key, value]. The second starts from nothing and keeps no state, so that autograd need not keep one a token.
Tensor step_by_step(const DeltaInputs& inputs, const Tensor& state);
Tensor all_at_once(const DeltaInputs& inputs);

}  // namespace patchsweep::model
