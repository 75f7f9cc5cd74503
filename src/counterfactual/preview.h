#pragma once

#include "src/counterfactual/variation.h"

namespace patchsweep::counterfactual {

// For a terminal: each case's changed words, with a few around them, and the cases that are set aside.
std::string preview_of(const std::vector<Variation>& variations, const Row& paraphrases);

}  // namespace patchsweep::counterfactual
