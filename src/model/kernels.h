#pragma once

#include "src/arch/architecture.h"
#include "src/model/weights.h"

namespace patchsweep {

// x: [..., in] to [..., out].
Tensor project(const Tensor& x, const Weights::Affine& projection);

// Over the last axis, in float32 whatever the type of x.
Tensor normalize(const Tensor& x, const Weights::Affine& norm, NormKind kind, double epsilon);

// x: [..., width], or with a gate [..., 2 * width], the gate first. May overwrite x.
Tensor activate(const Tensor& x, Activation activation, bool gated);

// cap * tanh(x / cap), in place.
void soft_cap(const Tensor& x, double cap);

// The angles by which rotary embeddings turn each pair of a head's numbers. Both [rows or 1, tokens, 1,
// head_dim / 2].
struct Rotation {
  Tensor cos;
  Tensor sin;
};

// Radians per position: [head_dim / 2], float32, on the CPU.
Tensor rope_frequencies(const Rope& rope, int head_dim);

// heads: [rows, tokens, heads, head_dim], in place. Number i pairs with number i + head_dim / 2.
void rotate(const Tensor& heads, const Rotation& rotation);

}  // namespace patchsweep
