#pragma once

#include <memory>

#include "src/model/model.h"

namespace patchsweep::engine {

// Rows of the model's table of vectors. They go back to the pool when their last user lets go.
using VectorBlock = std::shared_ptr<const std::vector<model::VectorId>>;

class VectorPool {
 public:
  explicit VectorPool(model::Model& model) : model_(model) {}
  VectorPool(const VectorPool&) = delete;
  VectorPool& operator=(const VectorPool&) = delete;
  ~VectorPool() = default;

  // Starts a unit that expects to need so many. No block may be in use.
  void reset(int64_t count);

  // The table grows if it must.
  VectorBlock allocate(int64_t count);

 private:
  void grow_to(int64_t count);

  model::Model& model_;
  int64_t size_ = 0;
  std::vector<model::VectorId> free_;
};

}  // namespace patchsweep::engine
