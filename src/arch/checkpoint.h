#pragma once

#include <map>
#include <string>
#include <vector>

#include "src/arch/weight_store.h"
#include "src/io/files.h"

namespace patchsweep::arch {

struct StoredTensor {
  fs::path file;
  int64_t offset;  // in the file
  int64_t bytes;
  std::string type;
  std::vector<int64_t> shape;
};

// The safetensors files of a model. Opening reads and checks their headers only.
class Checkpoint final : public WeightStore {
 public:
  explicit Checkpoint(const fs::path& folder);

  const std::vector<fs::path>& files() const { return files_; }

  StoredType check(const StoredBlock& block) const override;
  void read(const StoredBlock& block, char* into) const override;

 private:
  void read_header(const fs::path& file);
  const StoredTensor& find(const std::string& name) const;

  fs::path folder_;
  std::vector<fs::path> files_;
  std::map<std::string, StoredTensor> tensors_;
};

}  // namespace patchsweep::arch
