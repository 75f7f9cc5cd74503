#pragma once

#include "src/store/results.h"

namespace patchsweep::store {

// For a job on a chat API: its saved answers, their tokens, and the models that served them.
std::optional<std::string> describe_api_usage(const Results& results, const JobRecord& job);

}  // namespace patchsweep::store
