#pragma once

#include <map>

#include "src/arch/weight_store.h"

namespace patchsweep::arch {

// Seeded weights for checks, the same however a model is split. Matrices keep a unit variance from layer to
// layer and vectors lie near one, so that every weight matters.
class RandomWeights final : public WeightStore {
 public:
  explicit RandomWeights(const Architecture& model) : is_bfloat16_(model.is_stored_in_bfloat16) {}

  StoredType check(const StoredBlock& block) const override;
  void read(const StoredBlock& block, char* into) const override;

 private:
  bool is_bfloat16_;
  mutable std::vector<float> noise_;  // uniform around zero; it grows as blocks need more
};

}  // namespace patchsweep::arch
