#pragma once

#include "src/weights/formats/formats.h"

namespace patchsweep::weights {

// How a checkpoint's matrices are quantised.
struct Scheme {
  enum class Kind { none, four_bits, fp8, mxfp4, awq, gptq, compressed_integers };

  Kind kind = Kind::none;
  std::string description;
  arch::PackedFormat usual_format;             // of a layer's matrices; the tensors have the last word
  std::array<int64_t, 2> fp8_block{128, 128};  // the outputs and inputs that share a scale, where blocks do
  bool lowers_zeros = false;                   // of GPTQ
};

// From config.json. Throws, with what to do, at a format that is not read.
Scheme read_scheme(const fs::path& folder);

// What the tensors bear out of that. A model that was merged or unpacked often keeps its old config.
Scheme true_scheme(const Scheme& claimed, const Checkpoint& checkpoint);

SharedStore store_of(const SharedCheckpoint& checkpoint, const Scheme& scheme);

}  // namespace patchsweep::weights
