#pragma once

#include "src/arch/quantization.h"
#include "src/arch/weight_layout.h"

namespace patchsweep::arch {

enum class StoredType { float32, float16, bfloat16 };

constexpr int64_t bytes_of(StoredType type) { return type == StoredType::float32 ? 4 : 2; }

constexpr StoredType type_rounded_to(Rounding rounding) {
  if (rounding == Rounding::none) return StoredType::float32;
  return rounding == Rounding::float16 ? StoredType::float16 : StoredType::bfloat16;
}

// Where a model's weights come from.
class WeightStore {
 public:
  virtual ~WeightStore() = default;

  // Throws unless the block's tensor is there, whole, with the expected shape and a type that we read.
  virtual StoredType check(const StoredBlock& block) const = 0;

  // Reads just the block, as [rows, columns] of its stored type. A quantised one is unpacked.
  virtual void read(const StoredBlock& block, char* into) const = 0;

  // This is set if the block's matrix is quantised. Its codes can then be read too.
  virtual std::optional<Quantization> quantization_of(const StoredBlock&) const { return std::nullopt; }
  virtual QuantizedRows read_codes(const StoredBlock& block, Range /*outputs*/) const {
    throw Error("{} is not quantised", block.name);
  }
};

}  // namespace patchsweep::arch
