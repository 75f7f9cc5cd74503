#pragma once

#include "src/model/tensor.h"

namespace patchsweep {

// Draw i takes a token from row rows[i] of the logits, by inverting its distribution at uniforms[i].
// Temperature comes first, then top-k, then top-p; tokens that tie with the last one kept are kept too.
//
// logits: float32 [rows, vocabulary], overwritten. Returns [draws], with -1 where the logits were not finite.
Tensor sample_tokens(const Tensor& logits, const Tensor& rows, const Tensor& uniforms,
                     const Sampling& sampling);

}  // namespace patchsweep
