#pragma once

#include <set>
#include <string>

#include "src/io/files.h"

namespace patchsweep::io {

// The files that a model.safetensors.index.json lists. Each is sure to lie inside the model's folder.
std::set<std::string> read_shard_names(const fs::path& index);

}  // namespace patchsweep::io
