#pragma once

#include "src/store/schema.h"

// The columns that only jobs on a chat API have. Runs of earlier releases lack them.
namespace patchsweep::store::field {

inline constexpr Field<double> logprob_bound{"logprob_bound"};

}  // namespace patchsweep::store::field
