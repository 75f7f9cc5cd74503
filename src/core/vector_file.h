#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "src/base/paths.h"

namespace patchsweep {

// Where a user keeps the vectors of a source, such as a probe's weights or a sparse autoencoder's decoder.
struct VectorFile {
  fs::path path;
  std::optional<std::string> tensor;  // a file with only one needs no name
  std::optional<int64_t> row;         // of a matrix; that one vector then serves every layer
};

}  // namespace patchsweep
