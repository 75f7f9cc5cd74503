#pragma once

#include <map>

#include "src/arch/weight_store.h"

namespace patchsweep::arch {

// Seeded weights for checks, the same however a model is split. Matrices keep a unit variance from layer to
// layer and vectors lie near one, so that every weight matters.
class RandomWeights final : public WeightStore {
 public:
  explicit RandomWeights(const Architecture& model)
      : is_bfloat16_(model.is_stored_in_bfloat16), format_of_(model.format_of) {}

  StoredType check(const StoredBlock& block) const override;
  void read(const StoredBlock& block, char* into) const override;
  std::optional<Quantization> quantization_of(const StoredBlock& block) const override;
  QuantizedRows read_codes(const StoredBlock& block, Range outputs) const override;

 private:
  // The noise that the block's rows are windows on, from its first row's first number on.
  std::span<const float> noise_of(const std::string& name, Range rows, Range columns) const;
  void read_unpacked(const StoredBlock& block, const Quantization& quantization, float* into) const;

  bool is_bfloat16_;
  decltype(Architecture::format_of) format_of_;
  mutable std::vector<float> noise_;  // uniform around zero; it grows as blocks need more
};

}  // namespace patchsweep::arch
