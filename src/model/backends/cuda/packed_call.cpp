#include "src/model/backends/cuda/packed_call.h"

#include <ATen/ops/empty.h>

#include <bit>

#include "src/base/rounding.h"
#include "src/model/backends/cuda/kernels.h"
#include "src/model/backends/cuda/numbers.h"

namespace patchsweep::model::cuda {

PackedRows packed_rows_of(const Weight& matrix) {
  const arch::PackedFormat& format = matrix.format.value();
  return {.words = numbers_of<uint32_t>(matrix.values),
          .scales = numbers_of<void>(matrix.scales),
          .offsets = numbers_of(matrix.offsets),
          .levels = numbers_of(matrix.levels),
          .coding = format.coding,
          .code_bits = static_cast<unsigned>(arch::bits_of(format.coding)),
          .group_bits = static_cast<unsigned>(std::countr_zero(static_cast<unsigned>(format.group_size))),
          .dropped_bits = arch::dropped_bits(format.rounding),
          .middle = static_cast<float>(format.middle())};
}

template <class Operand>
Tensor unpacked(const Backend& backend, const Weight& matrix) {
  const auto inputs =
      static_cast<int>(matrix.values.size(1) * arch::codes_per_word(matrix.format.value().coding));
  Tensor numbers = at::empty({matrix.outputs, inputs}, backend.operands());
  launch(Unpack<Operand>{packed_rows_of(matrix), inputs, numbers_of<Operand>(numbers)}, matrix.outputs,
         backend.stream());
  return numbers;
}

template <class Operand>
void multiply_unpacking(const Backend& backend, const Tensor& x, const Weight& matrix, const Tensor& into) {
  const auto launch_for = [&]<class Output>(Output* output) {
    using Kernel = PackedProduct<Operand, Output>;
    const Kernel kernel{.x = {numbers_of<Operand>(x)},
                        .rows = static_cast<int>(x.size(0)),
                        .matrix = packed_rows_of(matrix),
                        .outputs = static_cast<int>(matrix.outputs),
                        .inputs = static_cast<int>(x.size(1)),
                        .tiles = static_cast<int>(parts_of(x.size(0), tile_rows)),
                        .output = output};
    launch(kernel, kernel.tiles * parts_of(matrix.outputs, Kernel::strip_outputs), backend.stream());
  };
  if (into.scalar_type() == at::kFloat) return launch_for(numbers_of(into));
  launch_for(numbers_of<Operand>(into));
}

template Tensor unpacked<float>(const Backend&, const Weight&);
template Tensor unpacked<Bfloat16>(const Backend&, const Weight&);
template void multiply_unpacking<float>(const Backend&, const Tensor&, const Weight&, const Tensor&);
template void multiply_unpacking<Bfloat16>(const Backend&, const Tensor&, const Weight&, const Tensor&);

}  // namespace patchsweep::model::cuda
