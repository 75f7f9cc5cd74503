#pragma once

#include <span>
#include <string>

#include "src/core/tokens.h"

namespace patchsweep::jobs {

// The probability that a reply starts with any of the answers. One whose tokens start with another's, as
// "No" and "No idea" do, is already part of that one.
double share_of_answers(std::span<const Tokens> answers, std::span<const double> log_probabilities);

// "97.3%", or "0.0021%" for a small one.
std::string format_share(double share);

}  // namespace patchsweep::jobs
