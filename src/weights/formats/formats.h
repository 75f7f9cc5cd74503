#pragma once

#include <array>
#include <memory>

#include "src/core/model_source.h"
#include "src/weights/files/checkpoint.h"

// Each format of quantised checkpoint is a store that tells the codes of the matrices that are stored so, and
// passes all other weights on.

namespace patchsweep::weights {

using SharedStore = std::shared_ptr<const arch::WeightStore>;
using SharedCheckpoint = std::shared_ptr<const Checkpoint>;

SharedStore with_four_bits(const SharedCheckpoint& checkpoint);
SharedStore with_awq(const SharedCheckpoint& checkpoint);
SharedStore with_mxfp4(const SharedCheckpoint& checkpoint);

// Throws, with the name of the matrix, if a weight could be infinite.
float mxfp4_scale(uint8_t exponent, std::string_view matrix);

// `block` is the outputs and inputs that share a scale, where blocks do.
SharedStore with_fp8(const SharedCheckpoint& checkpoint, std::array<int64_t, 2> block);

// The first version of GPTQ's format stores each zero point less one.
SharedStore with_gptq(const SharedCheckpoint& checkpoint, bool lowers_zeros);

// The integers of compressed-tensors. `rest` has the other weights, some of which may be in FP8.
SharedStore with_compressed_integers(const SharedCheckpoint& checkpoint, const SharedStore& rest);

// Rounds every layer's matrices as transformers does with bitsandbytes when it loads a model in `dtype`: in
// blocks of 64, with no second quantisation of the scales. The embedding and the head stay as they are.
SharedStore rounded_to_four_bits(const SharedStore& store, FourBits table, Dtype dtype);
arch::PackedFormat four_bit_format(FourBits table);

}  // namespace patchsweep::weights
