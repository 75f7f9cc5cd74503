#include "src/weights/computed_weights.h"

#include <ATen/ops/empty.h>
#include <ATen/ops/from_blob.h>
#include <ATen/ops/tensor.h>

#include "src/base/error.h"

namespace patchsweep::weights {

at::ScalarType torch_type_of(arch::StoredType type) {
  if (type == arch::StoredType::float32) return at::kFloat;
  return type == arch::StoredType::float16 ? at::kHalf : at::kBFloat16;
}

arch::StoredType ComputedWeights::check(const arch::StoredBlock& block) const {
  return computes(block) ? check_computed(block) : source_->check(block);
}

void ComputedWeights::read(const arch::StoredBlock& block, char* into) const {
  if (!computes(block)) return source_->read(block, into);
  const at::ScalarType type = torch_type_of(check_computed(block));
  const arch::Range outputs = block.outputs();
  const arch::Range inputs = block.inputs();
  if (last_name_ != block.name || last_outputs_ != outputs) {
    last_computed_ = compute(block, outputs);
    last_name_ = block.name;
    last_outputs_ = outputs;
  }
  const Tensor wanted = last_computed_.narrow(1, inputs.begin, inputs.size);
  at::from_blob(into, {block.rows.size, block.columns.size}, type)
      .copy_(block.transposed ? wanted.t() : wanted);
}

std::optional<arch::Quantization> ComputedWeights::quantization_of(const arch::StoredBlock& block) const {
  return computes(block) ? std::nullopt : source_->quantization_of(block);
}

arch::QuantizedRows ComputedWeights::read_codes(const arch::StoredBlock& block, arch::Range outputs) const {
  return source_->read_codes(block, outputs);
}

std::optional<arch::Quantization> QuantizedWeights::quantization_of(const arch::StoredBlock& block) const {
  return computes(block) ? describe(block) : source().quantization_of(block);
}

arch::QuantizedRows QuantizedWeights::read_codes(const arch::StoredBlock& block, arch::Range outputs) const {
  return computes(block) ? codes_of(block, outputs) : source().read_codes(block, outputs);
}

arch::StoredType QuantizedWeights::check_computed(const arch::StoredBlock& block) const {
  return arch::type_rounded_to(describe(block).format.rounding);
}

Tensor QuantizedWeights::compute(const arch::StoredBlock& block, arch::Range outputs) const {
  return at::tensor(arch::dequantized(describe(block), codes_of(block, outputs))).view({outputs.size, -1});
}

Tensor read_outputs(const arch::WeightStore& store, const arch::StoredBlock& block, arch::Range outputs) {
  arch::StoredBlock part = block;
  part.rows = outputs;
  part.columns = {0, block.all_inputs()};
  if (block.transposed) std::swap(part.rows, part.columns);
  const Tensor stored = at::empty({part.rows.size, part.columns.size}, torch_type_of(store.check(part)));
  store.read(part, static_cast<char*>(stored.mutable_data_ptr()));
  return (block.transposed ? stored.t() : stored).to(at::kFloat).contiguous();
}

Tensor read_tensor(const StoredTensor& stored) {
  const Tensor numbers = at::tensor(at_place(stored.file.string(), [&] { return read_floats(stored); }));
  double expected = 1;
  for (const int64_t length : stored.shape) expected *= length < 0 ? NAN : static_cast<double>(length);
  if (expected != static_cast<double>(numbers.numel()))
    throw InputError("{}: a tensor's shape does not fit its bytes; download or copy the file again",
                     stored.file.string());
  return numbers.view(stored.shape);
}

std::vector<uint8_t> read_byte_range(const StoredTensor& stored, arch::Range bytes) {
  std::vector<uint8_t> read(bytes.size);
  TensorReader(stored).read_at(bytes.begin, reinterpret_cast<char*>(read.data()), bytes.size);
  return read;
}

arch::Rounding rounding_of(const StoredTensor& scales) {
  if (scales.type == "F16") return arch::Rounding::float16;
  return scales.type == "BF16" ? arch::Rounding::bfloat16 : arch::Rounding::none;
}

}  // namespace patchsweep::weights
