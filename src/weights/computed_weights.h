#pragma once

#include <ATen/core/Tensor.h>

#include <memory>

#include "src/arch/weight_store.h"
#include "src/weights/files/tensor_files.h"

namespace patchsweep::weights {

using at::Tensor;

// A store that computes some of its matrices, and passes the rest on from another store. A matrix is computed
// a few whole outputs at a time, so every rank gets the same numbers however the model is split.
class ComputedWeights : public arch::WeightStore {
 public:
  arch::StoredType check(const arch::StoredBlock& block) const final;
  void read(const arch::StoredBlock& block, char* into) const final;
  std::optional<arch::Quantization> quantization_of(const arch::StoredBlock& block) const override;
  arch::QuantizedRows read_codes(const arch::StoredBlock& block, arch::Range outputs) const override;

 protected:
  explicit ComputedWeights(std::shared_ptr<const arch::WeightStore> source) : source_(std::move(source)) {}

  const arch::WeightStore& source() const { return *source_; }

  virtual bool computes(const arch::StoredBlock& block) const = 0;

 private:
  // Throws unless the block can be computed. Returns the type that its numbers are rounded to.
  virtual arch::StoredType check_computed(const arch::StoredBlock& block) const = 0;

  // [outputs, all inputs], whichever way the matrix is stored.
  virtual Tensor compute(const arch::StoredBlock& block, arch::Range outputs) const = 0;

  std::shared_ptr<const arch::WeightStore> source_;

  // A transposed matrix is read a few inputs at a time, each of which needs the same outputs.
  mutable std::string last_name_;
  mutable arch::Range last_outputs_;
  mutable Tensor last_computed_;
};

// A store whose computed matrices are quantised ones. It tells their codes, from which their numbers follow.
class QuantizedWeights : public ComputedWeights {
 public:
  std::optional<arch::Quantization> quantization_of(const arch::StoredBlock& block) const final;
  arch::QuantizedRows read_codes(const arch::StoredBlock& block, arch::Range outputs) const final;

 protected:
  using ComputedWeights::ComputedWeights;

 private:
  // Throws unless the matrix is there, whole.
  virtual arch::Quantization describe(const arch::StoredBlock& block) const = 0;
  virtual arch::QuantizedRows codes_of(const arch::StoredBlock& block, arch::Range outputs) const = 0;

  arch::StoredType check_computed(const arch::StoredBlock& block) const final;
  Tensor compute(const arch::StoredBlock& block, arch::Range outputs) const final;
};

at::ScalarType torch_type_of(arch::StoredType type);

// Some outputs of the block's matrix, as float32 [outputs, all inputs].
Tensor read_outputs(const arch::WeightStore& store, const arch::StoredBlock& block, arch::Range outputs);

// A small tensor of floats, whole, as float32.
Tensor read_tensor(const StoredTensor& stored);

// Some of a tensor's bytes.
std::vector<uint8_t> read_byte_range(const StoredTensor& stored, arch::Range bytes);

// The rounding of a format whose makers unpack its weights in the type of its scales.
arch::Rounding rounding_of(const StoredTensor& scales);

}  // namespace patchsweep::weights
