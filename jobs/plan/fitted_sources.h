#pragma once

#include "jobs/plan/job.h"
#include "src/store/learned.h"

namespace patchsweep::jobs {

// What a patch takes from a fit job. `results` is null until that job is complete.
//
// A direction's identity is that of the job which learns it, as a mean's is that of its prompts. So it is
// known before the numbers are, and any change to that job changes the cells that rest on it.
SourceInput fitted_source(const Job& fit, const study::SourceSpec& source, const study::PatchSpec& patch,
                          const store::Results* results);

// A source for each direction that one method has learned at one site. Their identities are left empty.
std::vector<Source> sources_of_learned(const std::vector<store::LearnedLayer>& learned, FitMethod method,
                                       Site site, int model_layers);

}  // namespace patchsweep::jobs
