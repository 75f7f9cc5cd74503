#pragma once

#include <string>

#include "src/arch/weight_store.h"

// The types of ggml. A quantised one cuts a row into blocks, each with its scales and its codes.

namespace patchsweep::weights {

// Where a block's codes, and the scales and offsets of its groups, are written.
struct BlockParts {
  uint8_t* codes;
  float* scales;
  float* offsets;
};

struct GgmlType {
  const char* name;
  int64_t block_size;
  int64_t block_bytes;
  arch::StoredType plain = arch::StoredType::float32;

  // These two are set if it is quantised.
  std::optional<arch::PackedFormat> format;
  void (*split)(const uint8_t* block, const BlockParts& into) = nullptr;
};

// Throws, with its name, at a type that is not read.
const GgmlType& ggml_type(uint32_t number);

}  // namespace patchsweep::weights
