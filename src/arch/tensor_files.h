#pragma once

#include <map>
#include <string>
#include <vector>

#include "src/base/paths.h"

// The tensors of safetensors and .npy files. What is thrown at a bad header names the file.

namespace patchsweep::arch {

struct StoredTensor {
  fs::path file;
  int64_t offset;  // in the file
  int64_t bytes;
  std::string type;  // floats are named as in safetensors: F64, F32, F16 and BF16
  std::vector<int64_t> shape;
  bool is_column_major = false;
};

std::map<std::string, StoredTensor> list_safetensors(const fs::path& file);

// The one array of a .npy file.
StoredTensor find_npy_array(const fs::path& file);

struct FloatType {
  int64_t bytes;
  float (*decode)(const char*);
};

// Throws unless the tensor holds floats.
const FloatType& float_type_of(const StoredTensor& tensor);

// The whole tensor, in its stored order.
std::string read_bytes(const StoredTensor& tensor);
std::vector<float> read_floats(const StoredTensor& tensor);

}  // namespace patchsweep::arch
