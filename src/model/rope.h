#pragma once

#include "src/arch/architecture.h"
#include "src/model/backend.h"

namespace patchsweep::model {

// One of a model's rotary embeddings, on its device.
class RotaryEmbedding {
 public:
  RotaryEmbedding(const arch::Rope& rope, int head_dim, at::Device device);

  Rotation rotation_at(const Tensor& positions) const;

 private:
  Tensor frequencies_;  // radians per position, for each pair that turns
  double amplitude_;
  std::optional<arch::Rope::QueryGrowth> query_growth_;
};

// heads: [rows, heads, head_dim].
Tensor rotated(const Tensor& heads, const Rotation& rotation);

}  // namespace patchsweep::model
