#pragma once

#include <functional>
#include <map>

#include "src/io/files.h"

namespace patchsweep::edit {

// A tensor whose bytes are made when their turn comes, since a checkpoint does not fit in memory.
struct TensorToWrite {
  std::string type = "F32";
  std::vector<int64_t> shape;
  int64_t bytes = 0;
  std::function<std::string()> make;

  static TensorToWrite of_floats(std::vector<int64_t> shape, std::function<std::vector<float>()> make_floats);
};

void write_safetensors(const fs::path& path, const std::map<std::string, TensorToWrite>& tensors);

}  // namespace patchsweep::edit
