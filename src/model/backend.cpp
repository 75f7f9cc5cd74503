#include "src/model/backend.h"

#include <ATen/ops/empty.h>
#include <ATen/ops/from_blob.h>

#include "src/model/backends/cuda/runtime.h"

namespace patchsweep::model {

DeviceStream Backend::stream() const { return device().is_cpu() ? nullptr : cuda::current_stream(); }

Tensor Backend::allocate(at::IntArrayRef shape, at::ScalarType type) const {
  return at::empty(shape, floats().dtype(type));
}

Tensor Backend::make_matrices(int64_t count, int64_t outputs, int64_t inputs, at::ScalarType type,
                              const std::function<void(const Tensor&)>& fill) const {
  Tensor stack = allocate({count, outputs, inputs}, type);
  fill(stack);
  return stack;
}

Tensor Backend::make_matrix(int64_t outputs, int64_t inputs, at::ScalarType type,
                            const std::function<void(const Tensor&)>& fill) const {
  return make_matrices(1, outputs, inputs, type, [&](const Tensor& stack) { fill(stack[0]); })[0];
}

Weight Backend::make_packed(const StackShape& shape, const arch::PackedFormat& format,
                            const std::function<void(const Weight&)>& fill) const {
  const auto [count, outputs, inputs] = shape;
  const std::array<int64_t, 3> of_groups{count, outputs, inputs / format.group_size};
  Weight stack{.values = allocate({count, outputs, inputs / codes_per_word(format.coding)}, at::kInt),
               .outputs = outputs,
               .format = format,
               .scales = allocate(of_groups, format.coding == arch::Coding::mxfp4 ? at::kByte : at::kFloat),
               .offsets = format.has_offsets ? allocate(of_groups, at::kFloat) : Tensor(),
               .levels = upload(std::vector(format.levels.begin(), format.levels.end()))};
  fill(stack);
  return stack;
}

Tensor Backend::rows_of(const Weight& matrix, const std::vector<int32_t>& rows) const {
  return plain_numbers(matrix).index_select(0, upload(rows)).to(at::kFloat);
}

Tensor Backend::product(const Tensor& x, const Weight& matrix) const {
  return x.to(operands()).mm(plain_numbers(matrix).to(operands()).t()).to(at::kFloat);
}

Tensor Backend::backward_product(const Tensor& x, const Weight& matrix) const {
  return x.to(operands()).mm(plain_numbers(matrix).to(operands())).to(at::kFloat);
}

Tensor Backend::upload(const void* numbers, int64_t count, at::ScalarType type) const {
  const Tensor on_host = at::from_blob(const_cast<void*>(numbers), {count}, type);
  if (device().is_cpu()) return on_host.clone();
  Tensor on_device = at::empty({count}, floats().dtype(type));
  cuda::upload(on_host, on_device);
  return on_device;
}

}  // namespace patchsweep::model
