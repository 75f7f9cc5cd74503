// A matrix NAME in MXFP4 is two tensors of bytes. NAME_blocks is [outputs, groups, 16], with the first of two
// codes in the lower half of a byte. NAME_scales is [outputs, groups], and holds float32's exponents.

#include <algorithm>
#include <bit>

#include "src/base/error.h"
#include "src/weights/computed_weights.h"
#include "src/weights/formats/codes.h"
#include "src/weights/formats/formats.h"

namespace patchsweep::weights {
namespace {

class Mxfp4Weights final : public QuantizedWeights {
 public:
  explicit Mxfp4Weights(const SharedCheckpoint& checkpoint)
      : QuantizedWeights(checkpoint), checkpoint_(*checkpoint) {}

 private:
  static constexpr int64_t group_size = arch::mxfp4_format.group_size;

  bool computes(const arch::StoredBlock& block) const override {
    return block.shape.size() == 2 && checkpoint_.stored_name(block.name + "_scales");
  }

  arch::Quantization describe(const arch::StoredBlock& block) const override {
    if (block.all_inputs() % group_size != 0)
      throw InputError("MXFP4 needs widths that are multiples of {}; get a whole copy of the model",
                       group_size);
    const int64_t groups = block.all_inputs() / group_size;
    checkpoint_.check_size({block.name + "_blocks", {block.all_outputs(), groups, group_size / 2}}, 1);
    checkpoint_.check_size({block.name + "_scales", {block.all_outputs(), groups}}, 1);
    return {arch::mxfp4_format};
  }

  arch::QuantizedRows codes_of(const arch::StoredBlock& block, arch::Range outputs) const override {
    arch::QuantizedRows rows(arch::mxfp4_format, 0, block.all_inputs(), block.all_inputs() / group_size);
    const StoredTensor& codes = checkpoint_.find(block.name + "_blocks");
    rows.codes = split_nibbles(read_byte_range(codes, outputs.times(rows.inputs / 2)), Nibble::lower);
    const StoredTensor& scales = checkpoint_.find(block.name + "_scales");
    for (const uint8_t exponent : read_byte_range(scales, outputs.times(rows.groups)))
      rows.scales.push_back(mxfp4_scale(exponent, block.name));
    return rows;
  }

  const Checkpoint& checkpoint_;
};

}  // namespace

float mxfp4_scale(uint8_t exponent, std::string_view matrix) {
  if (exponent > arch::largest_mxfp4_exponent)
    throw InputError("a scale of {} is infinite or is not a number; download or copy the model again",
                     matrix);
  // Raising the two lowest exponents moves a weight by under 1e-36.
  return std::bit_cast<float>(std::max<uint32_t>(exponent, arch::smallest_mxfp4_exponent) << 23U);
}

SharedStore with_mxfp4(const SharedCheckpoint& checkpoint) {
  return std::make_shared<Mxfp4Weights>(checkpoint);
}

}  // namespace patchsweep::weights
