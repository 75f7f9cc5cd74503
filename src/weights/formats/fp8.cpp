// An FP8 matrix holds E4M3 numbers. Beside it stand its scales: one, one for each output, or one for each
// block.

#include <fmt/ranges.h>

#include <algorithm>

#include "src/weights/computed_weights.h"
#include "src/weights/formats/formats.h"

namespace patchsweep::weights {
namespace {

class Fp8Weights final : public QuantizedWeights {
 public:
  Fp8Weights(const std::shared_ptr<const Checkpoint>& checkpoint, std::array<int64_t, 2> block)
      : QuantizedWeights(checkpoint), checkpoint_(*checkpoint), block_(block) {}

 private:
  struct Scales {
    Tensor values;  // [blocks of outputs, blocks of inputs]
    int64_t outputs_per_block;
    int64_t inputs_per_block;
  };

  bool computes(const arch::StoredBlock& block) const override {
    return block.shape.size() == 2 && !block.transposed && checkpoint_.stored_name(block.name) &&
           checkpoint_.find(block.name).type == "F8_E4M3";
  }

  arch::Quantization describe(const arch::StoredBlock& block) const override {
    checkpoint_.check_size(block, 1);
    return {{.coding = arch::Coding::fp8, .group_size = static_cast<int>(scales_of(block).inputs_per_block)}};
  }

  // Both names mean a factor, though one says "inv".
  const Scales& scales_of(const arch::StoredBlock& block) const {
    if (scales_name_ == block.name) return scales_;
    const bool has_inv = checkpoint_.stored_name(block.name + "_scale_inv").has_value();
    const StoredTensor& stored = checkpoint_.find(block.name + (has_inv ? "_scale_inv" : "_scale"));
    const Tensor values = read_tensor(stored);
    const int64_t outputs = block.all_outputs();
    const int64_t inputs = block.all_inputs();
    const std::vector<int64_t> blocks{(outputs - 1) / block_[0] + 1, (inputs - 1) / block_[1] + 1};
    if (values.numel() == 1) {
      scales_ = {values.reshape({1, 1}), outputs, inputs};
    } else if (stored.shape == blocks) {
      scales_ = {values, block_[0], block_[1]};
    } else if (values.numel() > 0 && stored.shape[0] == outputs && inputs % (values.numel() / outputs) == 0) {
      scales_ = {values.reshape({outputs, -1}), 1, inputs / (values.numel() / outputs)};
    } else {
      throw InputError(
          "{}: the scales of {} have shape {}, which does not fit its {}; use the config that came with the "
          "weights",
          stored.file.string(), block.name, stored.shape, block.shape);
    }
    scales_name_ = block.name;
    return scales_;
  }

  arch::QuantizedRows codes_of(const arch::StoredBlock& block, arch::Range outputs) const override {
    const Scales& scales = scales_of(block);
    arch::QuantizedRows rows({}, outputs.size, block.all_inputs(), scales.values.size(1));
    rows.codes = read_byte_range(checkpoint_.find(block.name), outputs.times(rows.inputs));
    if (std::ranges::count_if(rows.codes, [](uint8_t code) { return (code & 127U) == 127; }) > 0)
      throw InputError("a weight of {} is not a number; download or copy the model again", block.name);
    for (int64_t row = 0; row < outputs.size; ++row) {
      const int64_t first = (outputs.begin + row) / scales.outputs_per_block * rows.groups;
      std::copy_n(scales.values.const_data_ptr<float>() + first, rows.groups,
                  &rows.scales[row * rows.groups]);
    }
    return rows;
  }

  const Checkpoint& checkpoint_;
  std::array<int64_t, 2> block_;
  mutable std::string scales_name_;
  mutable Scales scales_{};
};

}  // namespace

SharedStore with_fp8(const std::shared_ptr<const Checkpoint>& checkpoint, std::array<int64_t, 2> block) {
  return std::make_shared<Fp8Weights>(checkpoint, block);
}

}  // namespace patchsweep::weights
