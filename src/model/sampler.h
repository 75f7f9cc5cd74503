#pragma once

#include "src/model/backend.h"

namespace patchsweep::model {

// Draw i takes a token from row rows[i] of the logits, as uniforms[i] decides. Temperature comes first, then
// top-k, then top-p; tokens that tie with the last one kept are kept too.
//
// logits: float32 [rows, vocabulary], overwritten. Returns [draws], with -1 where the logits were not finite.
Tensor sample_tokens(const Backend& backend, const Tensor& logits, const std::vector<int64_t>& rows,
                     const std::vector<double>& uniforms, const Sampling& sampling);

}  // namespace patchsweep::model
