#pragma once

#include "src/store/results.h"

// A run keeps the vectors that a source has read from a file, so that it needs no other file to export them.

namespace patchsweep::store {

// Which source of which patch of a job.
struct SourceAddress {
  std::string job;
  size_t patch = 0;
  size_t source = 0;
};

Block block_of_given(const SourceAddress& address, const std::vector<std::vector<float>>& vectors);
std::vector<std::vector<float>> read_given(const Results& results, const SourceAddress& address);

}  // namespace patchsweep::store
