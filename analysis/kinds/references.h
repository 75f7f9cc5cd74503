#pragma once

#include "analysis/rows/tally.h"

namespace patchsweep {

// Sets the unpatched arms' shares beside those that the study gives as references.
void add_references(Section& section, const AnalysisSpec& spec, const Grouping& grouping,
                    const Groups<Tally>& tallies);

}  // namespace patchsweep
