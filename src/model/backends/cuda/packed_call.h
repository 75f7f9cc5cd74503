#pragma once

#include "src/model/backend.h"
#include "src/model/backends/cuda/matrix_rows.h"

// Quantised matrices on a GPU.

namespace patchsweep::model::cuda {

PackedRows packed_rows_of(const Weight& matrix);

// [outputs, inputs] of the operand type, with the inputs in the matrix's own order.
template <class Operand>
Tensor unpacked(const Backend& backend, const Weight& matrix);

// x has its inputs in that order too. A row gets the same bits among any others.
template <class Operand>
void multiply_unpacking(const Backend& backend, const Tensor& x, const Weight& matrix, const Tensor& into);

}  // namespace patchsweep::model::cuda
