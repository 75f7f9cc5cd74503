#pragma once

#include <map>
#include <string>
#include <vector>

#include "src/arch/tensor_files.h"
#include "src/arch/weight_store.h"
#include "src/io/files.h"

namespace patchsweep::arch {

// The safetensors files of a model. Opening reads and checks their headers only.
class Checkpoint final : public WeightStore {
 public:
  explicit Checkpoint(const fs::path& folder);

  const std::vector<fs::path>& files() const { return files_; }
  const std::map<std::string, StoredTensor>& tensors() const { return tensors_; }

  // What these files call a tensor of the layout, if they have it.
  std::optional<std::string> stored_name(const std::string& name) const;

  StoredType check(const StoredBlock& block) const override;
  void read(const StoredBlock& block, char* into) const override;

 private:
  const StoredTensor& find(const std::string& name) const;

  fs::path folder_;
  std::vector<fs::path> files_;
  std::map<std::string, StoredTensor> tensors_;
};

}  // namespace patchsweep::arch
