#include "src/model/weights.h"

#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/empty.h>

#include <algorithm>

#include "src/model/packed_weights.h"

namespace patchsweep::model {

namespace {

at::ScalarType scalar_type_of(arch::StoredType type) {
  switch (type) {
    case arch::StoredType::float16: return at::kHalf;
    case arch::StoredType::bfloat16: return at::kBFloat16;
    case arch::StoredType::float32: break;
  }
  return at::kFloat;
}

void copy_block(const arch::StoredBlock& block, const arch::WeightStore& store, const Tensor& into) {
  const at::ScalarType stored_type = scalar_type_of(store.check(block));
  if (into.is_cpu() && into.is_contiguous() && into.scalar_type() == stored_type)
    return store.read(block, static_cast<char*>(into.data_ptr()));
  // A GPU wants few copies. A CPU wants pieces that stay in its cache while they are converted.
  const int64_t numbers_per_read = into.is_cpu() ? 1 << 18 : 1 << 25;
  // A quantised matrix is unpacked by its outputs, so a transposed one is read at once.
  const bool is_one_read = block.transposed && store.quantization_of(block);
  const int64_t step = is_one_read
                           ? block.rows.size
                           : std::clamp<int64_t>(numbers_per_read / block.columns.size, 1, block.rows.size);
  const Tensor buffer = at::empty({step, block.columns.size}, stored_type);
  for (int64_t row = 0; row < block.rows.size; row += step) {
    arch::StoredBlock part = block;
    part.rows = {block.rows.begin + row, std::min(step, block.rows.size - row)};
    store.read(part, static_cast<char*>(buffer.mutable_data_ptr()));
    into.narrow(0, row, part.rows.size).copy_(first_rows(buffer, part.rows.size));
  }
}

Weight load(const arch::WeightSource& source, const arch::WeightStore& store, at::ScalarType type,
            const Backend& backend) {
  const arch::StoredBlock& first = source.front();
  const bool is_vector = first.shape.size() == 1;
  const bool rows_are_inputs = is_vector || first.transposed;
  const auto outputs_of = [&](const arch::StoredBlock& block) {
    return (rows_are_inputs ? block.columns : block.rows).size;
  };
  const int64_t inputs = (rows_are_inputs ? first.rows : first.columns).size;
  const int64_t count = source.back().expert.value_or(0) + 1;
  int64_t outputs = 0;
  for (const arch::StoredBlock& block : source) outputs += outputs_of(block);
  outputs /= count;

  const auto fill = [&](const Tensor& stack) {
    int64_t filled = 0;
    for (const arch::StoredBlock& block : source) {
      const Tensor part = stack[filled / outputs].narrow(0, filled % outputs, outputs_of(block));
      copy_block(block, store, rows_are_inputs ? part.t() : part);
      filled += outputs_of(block);
    }
  };
  if (first.shape.size() == 3) {
    const Tensor taps = at::empty({1, outputs, inputs}, backend.floats().dtype(type));
    fill(taps);
    return {taps[0].t().to(at::kFloat).contiguous(), outputs};
  }
  if (!is_vector) {
    const Tensor stack = backend.make_matrices(count, outputs, inputs, type, fill);
    return {first.expert ? stack : stack[0], outputs};
  }
  const Tensor column = at::empty({count, outputs, 1}, backend.floats().dtype(type));
  fill(column);
  return {(first.expert ? column.view({count, outputs}) : column.view(-1)).to(at::kFloat), outputs};
}

}  // namespace

Weight Weight::of_expert(int64_t expert) const {
  if (!values.defined()) return {};
  Weight own = *this;
  for (Tensor* stack : {&own.values, &own.scales, &own.offsets}) {
    if (stack->defined()) *stack = stack->select(0, expert);
  }
  return own;
}

Tensor Weight::in_own_order(const Tensor& x) const {
  return input_order.defined() ? at::constant_pad_nd(x, {0, 1}).index_select(1, input_order) : x;
}

Tensor Weight::in_plain_order(const Tensor& x) const {
  return input_places.defined() ? x.index_select(1, input_places) : x;
}

Weights load_weights(const arch::ModelWeights<arch::WeightSource>& layout, const arch::WeightStore& store,
                     Dtype dtype, const Backend& backend) {
  const auto is_bfloat16 = [&](const arch::StoredBlock& block) {
    return store.check(block) == arch::StoredType::bfloat16;
  };
  return layout.map<Weight>([&](const arch::WeightSource& source) {
    if (source.empty()) return Weight();
    if (const auto packed =
            backend.takes_packed_weights() ? load_packed(source, store, dtype, backend) : std::nullopt)
      return *packed;
    const bool stays_bfloat16 = backend.device().is_cpu() && std::ranges::all_of(source, is_bfloat16);
    const at::ScalarType type = stays_bfloat16 ? at::kBFloat16 : scalar_type_of(dtype);
    return load(source, store, type, backend);
  });
}

}  // namespace patchsweep::model
