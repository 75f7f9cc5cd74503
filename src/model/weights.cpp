#include "src/model/weights.h"

#include <ATen/ops/empty.h>

#include "src/model/kernels.h"

namespace patchsweep {
namespace {

// Large enough to copy at full speed, small enough to stay in cache while it is converted and transposed.
constexpr int64_t numbers_per_read = 1 << 18;

void copy_block(const StoredBlock& block, const BlockReader& read, const Tensor& into) {
  const int64_t step = std::max<int64_t>(1, numbers_per_read / block.columns.size);
  for (int64_t row = 0; row < block.rows.size; row += step) {
    StoredBlock part = block;
    part.rows = {block.rows.begin + row, std::min(step, block.rows.size - row)};
    into.narrow(0, row, part.rows.size).copy_(read(part));
  }
}

Tensor load(const WeightSource& source, const BlockReader& read, const at::TensorOptions& options) {
  const StoredBlock& first = source.front();
  const bool is_vector = first.shape.size() == 1;
  const bool rows_are_inputs = is_vector || first.transposed;
  const auto outputs_of = [&](const StoredBlock& block) {
    return (rows_are_inputs ? block.columns : block.rows).size;
  };
  const int64_t inputs = (rows_are_inputs ? first.rows : first.columns).size;
  int64_t outputs = 0;
  for (const StoredBlock& block : source) outputs += outputs_of(block);

  const Tensor weight = at::empty({outputs, inputs}, options);
  int64_t filled = 0;
  for (const StoredBlock& block : source) {
    const Tensor part = weight.narrow(0, filled, outputs_of(block));
    copy_block(block, read, rows_are_inputs ? part.t() : part);
    filled += outputs_of(block);
  }
  return is_vector ? weight.view(-1) : weight;
}

}  // namespace

Weights load_weights(const ModelWeights<WeightSource>& layout, const BlockReader& read,
                     const at::TensorOptions& options, const Kernels& kernels) {
  return layout.map<Weight>([&](const WeightSource& source, bool is_projection) {
    if (source.empty()) return Weight();
    const Tensor values = load(source, read, options);
    return Weight{is_projection ? kernels.pack(values) : values, values.size(0)};
  });
}

}  // namespace patchsweep
