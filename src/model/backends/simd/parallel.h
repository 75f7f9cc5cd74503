#pragma once

#include <c10/util/FunctionRef.h>

#include <cstdint>

#include "src/base/rounding.h"

namespace patchsweep::model::simd {

// So many rows of this length are worth handing to a thread.
inline int64_t rows_at_once(int64_t row_length) { return parts_of(1 << 14, row_length); }

// Threads take `at_once` tasks at a time as they come free.
void in_parallel(int64_t tasks, int64_t at_once, c10::function_ref<void(int64_t task)> work);

}  // namespace patchsweep::model::simd
