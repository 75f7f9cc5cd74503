#include "jobs/kinds/answer_share.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>

namespace patchsweep::jobs {

double share_of_answers(std::span<const Tokens> answers, std::span<const double> log_probabilities) {
  // In this order, an answer comes just before those that start with it.
  std::map<Tokens, double> sorted;
  for (size_t i = 0; i < answers.size(); ++i) sorted.emplace(answers[i], log_probabilities[i]);
  double share = 0;
  const Tokens* counted = nullptr;
  for (const auto& [tokens, log_probability] : sorted) {
    if (counted != nullptr && std::ranges::mismatch(*counted, tokens).in1 == counted->end()) continue;
    share += std::exp(log_probability);
    counted = &tokens;
  }
  return std::min(share, 1.0);
}

std::string format_share(double share) {
  return share >= 0.01 ? fmt::format("{:.1f}%", 100 * share) : fmt::format("{:.2g}%", 100 * share);
}

}  // namespace patchsweep::jobs
