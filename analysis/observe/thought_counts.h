#pragma once

#include "analysis/observe/input.h"

namespace patchsweep::analysis {

// How often a job's model thought before it answered.
struct ThoughtCounts {
  int64_t replies = 0;
  int64_t thoughts = 0;  // those with words in them

  // These are of a score job alone.
  int64_t with_tokens = 0;  // some of them may hold nothing but their marks
  int64_t unfinished = 0;
  int64_t tokens = 0;  // of the thoughts with words
};

ThoughtCounts count_thoughts(const store::JobRows& job);

// For a report. It is unset if the job had no `thoughts`, and its model wrote none.
std::optional<std::string> describe_thoughts(const store::JobRows& job);

}  // namespace patchsweep::analysis
