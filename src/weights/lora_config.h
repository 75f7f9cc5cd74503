#pragma once

#include <string>
#include <vector>

#include "src/base/paths.h"
#include "src/io/regex.h"

namespace patchsweep::weights {

// What adapter_config.json says of the arithmetic. Which modules change, and at what rank, the tensors tell.
class LoraConfig {
 public:
  // Throws, with what to do, if the adapter cannot be merged exactly.
  explicit LoraConfig(const fs::path& file);

  double scale_of(const std::string& module, int64_t rank) const;

 private:
  struct OwnAlpha {
    io::Regex modules;
    double alpha;
  };

  double alpha_ = 8;
  std::vector<OwnAlpha> own_alphas_;  // the first that matches counts
  bool is_rank_stabilized_ = false;
};

}  // namespace patchsweep::weights
