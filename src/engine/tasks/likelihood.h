#pragma once

#include "src/engine/reader.h"

namespace patchsweep {

std::vector<double> log_likelihoods_of(const Transformer& model, const std::vector<Tokens>& texts);

}  // namespace patchsweep
