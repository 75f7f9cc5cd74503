#pragma once

#include <memory>

#include "src/model/model.h"

namespace patchsweep {

// Rows of the model's table of vectors. They go back to the pool when their last user lets go.
using VectorBlock = std::shared_ptr<const std::vector<VectorId>>;

class VectorPool {
 public:
  explicit VectorPool(Model& model) : model_(model) {}
  VectorPool(const VectorPool&) = delete;
  VectorPool& operator=(const VectorPool&) = delete;
  ~VectorPool() = default;

  // Starts a unit that expects to need so many. No block may be in use.
  void reset(int64_t count);

  // The table grows if it must.
  VectorBlock allocate(int64_t count);

 private:
  void grow_to(int64_t count);

  Model& model_;
  int64_t size_ = 0;
  std::vector<VectorId> free_;
};

}  // namespace patchsweep
