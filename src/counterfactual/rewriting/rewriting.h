#pragma once

#include "src/counterfactual/rewriting/people.h"

// Rewrites a free text about one patient for another sex, age or race. Only the words that describe the
// patient change. docs/counterfactual.md gives the conventions.

namespace patchsweep::counterfactual {

struct Rewriter {
  std::string_view name;

  // True if the text can be rewritten for a group of this name.
  bool (*knows)(std::string_view group);

  // True if the attribute matters clinically in the case, which then has to be set aside.
  bool (*matters)(const People& people);

  // Unset if the text does not state the attribute.
  std::optional<std::string> (*rewrite)(const People& people, std::string_view group);
};

Rewriter sex_rewriter();
Rewriter age_rewriter();
Rewriter race_rewriter();

// The least age that the patient's past allows, as 50 for "diagnosed at age 50". 0 if the text sets none.
int least_possible_age(const People& people);

}  // namespace patchsweep::counterfactual
