#pragma once

#include <array>
#include <set>
#include <string>

#include "src/io/files.h"

namespace patchsweep::io {

// The files that may hold or list a model's weights, and an adapter's. transformers takes the first that
// there is.
inline constexpr std::array model_weight_files{"model.safetensors", "model.safetensors.index.json",
                                               "pytorch_model.bin", "pytorch_model.bin.index.json"};
inline constexpr std::array adapter_weight_files{"adapter_model.safetensors", "adapter_model.bin"};

inline bool is_shard_index(std::string_view name) { return name.ends_with(".index.json"); }

// The files that an index lists. Each is sure to lie inside the model's folder.
std::set<std::string> read_shard_names(const fs::path& index);

}  // namespace patchsweep::io
