#pragma once

#include <map>
#include <string>
#include <vector>

#include "src/arch/weight_layout.h"
#include "src/io/files.h"

namespace patchsweep {

enum class StoredType { float32, float16, bfloat16 };

struct StoredTensor {
  fs::path file;
  int64_t offset;  // in the file
  int64_t bytes;
  std::string type;
  std::vector<int64_t> shape;
};

// The safetensors files of a model. Opening reads and checks their headers only.
class Checkpoint {
 public:
  explicit Checkpoint(const fs::path& folder);

  const std::vector<fs::path>& files() const { return files_; }

  // Throws unless the block's tensor is there, whole, with the expected shape and a type that we read.
  StoredType check(const StoredBlock& block) const;

  // Reads just the block, as [rows, columns] of its stored type.
  void read(const StoredBlock& block, char* into) const;

 private:
  void read_header(const fs::path& file);
  const StoredTensor& find(const std::string& name) const;

  fs::path folder_;
  std::vector<fs::path> files_;
  std::map<std::string, StoredTensor> tensors_;
};

}  // namespace patchsweep
