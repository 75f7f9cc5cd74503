#include "src/model/backends/cuda/recurrent_call.h"

#include <ATen/ops/empty.h>

#include "src/base/rounding.h"
#include "src/model/backends/cuda/kernels.h"
#include "src/model/backends/cuda/numbers.h"

namespace patchsweep::model::cuda {

template <class Operand>
Tensor recur(const Backend& backend, const RecurrentInputs& inputs) {
  static_assert(DeltaSteps<Operand>::taps_read == arch::convolution_taps);
  static_assert(DeltaSteps<Operand>::widest_key == arch::widest_recurrent_key);
  const arch::RecurrentShape& shape = inputs.shape;
  const int64_t rows = inputs.qkv.size(0);
  launch(StoreRecords<Operand>{.qkv = numbers_of<Operand>(inputs.qkv),
                               .rates = numbers_of<Operand>(inputs.rates),
                               .channels = static_cast<int>(shape.channels()),
                               .rate_count = static_cast<int>(2 * shape.heads),
                               .row_records = inputs.plan.row_records.on_device(),
                               .records = numbers_of<Operand>(inputs.memory.records)},
         rows, backend.stream());

  const Tensor heads = at::empty(inputs.gates.sizes(), backend.floats());
  const int64_t strips = parts_of(shape.dim, DeltaSteps<Operand>::columns);
  for (const InputList<RecurrentRun>& runs : {inputs.plan.preparations, inputs.plan.runs}) {
    if (runs.size == 0) continue;
    launch(DeltaSteps<Operand>{.runs = runs.on_device(),
                               .listed = inputs.plan.records.on_device(),
                               .records = numbers_of<Operand>(inputs.memory.records),
                               .heads = static_cast<int>(shape.heads),
                               .key_heads = static_cast<int>(shape.key_heads),
                               .key_dim = static_cast<int>(shape.key_dim),
                               .dim = static_cast<int>(shape.dim),
                               .strips = static_cast<int>(strips),
                               .epsilon = arch::unit_length_epsilon,
                               .taps = numbers_of(inputs.weights.taps.values),
                               .log_speeds = numbers_of(inputs.weights.log_speeds.values),
                               .decay_biases = numbers_of(inputs.weights.decay_biases.values),
                               .states = numbers_of(inputs.memory.states),
                               .state_size = shape.state_size(),
                               .outputs = numbers_of(heads)},
           runs.size * shape.heads * strips, backend.stream());
  }

  Tensor output = at::empty(heads.sizes(), backend.operands());
  launch(NormAndGate<Operand>{.heads = numbers_of(heads),
                              .gates = numbers_of(inputs.gates),
                              .weight = numbers_of(inputs.weights.norm.values),
                              .dim = static_cast<int>(shape.dim),
                              .epsilon = static_cast<float>(backend.architecture().norm_epsilon),
                              .output = numbers_of<Operand>(output)},
         rows * shape.heads, backend.stream());
  return output;
}

template Tensor recur<float>(const Backend&, const RecurrentInputs&);
template Tensor recur<Bfloat16>(const Backend&, const RecurrentInputs&);

}  // namespace patchsweep::model::cuda
