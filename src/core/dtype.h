#pragma once

#include <cstdint>

#include "src/base/names.h"

namespace patchsweep {

enum class Dtype { float32, bfloat16 };
inline constexpr Names<Dtype, 2> dtype_names{"dtype", {"float32", "bfloat16"}};
constexpr int64_t bytes_of(Dtype dtype) { return dtype == Dtype::float32 ? 4 : 2; }

// These ids are hashed into stored identities, so none may ever change.
constexpr int32_t stored_id(Dtype value) {
  switch (value) {
    case Dtype::float32: return 0;
    case Dtype::bfloat16: return 1;
  }
  return -1;
}

}  // namespace patchsweep
