#pragma once

#include <boost/unordered/unordered_flat_set.hpp>

#include "src/base/hash.h"

namespace patchsweep::measure {

// Identical cells hold the same outcomes, so a statistic takes each once, however many items have it.
class CountedOnce {
 public:
  // `parts` name the statistic's group, the cell and the outcome within the cell.
  template <class... Parts>
  bool is_new(const Parts&... parts) {
    return seen_.insert(Hasher().add(parts...).digest().low).second;
  }

 private:
  boost::unordered_flat_set<uint64_t> seen_;
};

}  // namespace patchsweep::measure
