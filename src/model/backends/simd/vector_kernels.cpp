#include <ATen/Parallel.h>
#include <ATen/TensorIterator.h>
#include <ATen/TensorOperators.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/full.h>
#include <ATen/ops/zeros.h>
#include <sys/mman.h>

#include <atomic>
#include <numbers>

#include "src/model/backends/simd/simd.h"
#include "src/model/kernels.h"

namespace patchsweep {
namespace {

int64_t parts_of(int64_t count, int64_t part_size) { return (count + part_size - 1) / part_size; }

// Threads take `at_once` tasks at a time as they come free. They are libtorch's own, borrowed through an
// iterator: a second OpenMP runtime would spin beside the first.
void in_parallel(int64_t tasks, int64_t at_once, c10::function_ref<void(int64_t task)> work) {
  std::atomic<int64_t> next = 0;
  const auto take_tasks = [&](char**, const int64_t*, int64_t, int64_t) {
    for (int64_t first = 0; (first = next.fetch_add(at_once)) < tasks;) {
      for (int64_t task = first; task < std::min(tasks, first + at_once); ++task) work(task);
    }
  };
  const int64_t threads = std::min<int64_t>(at::get_num_threads(), parts_of(tasks, at_once));
  if (threads <= 1) return take_tasks(nullptr, nullptr, 0, 0);
  const Tensor seats = at::empty({threads}, at::kByte);
  at::TensorIterator::borrowing_nullary_op(seats).for_each(take_tasks, /*grain_size=*/1);
}

// Enough work to be worth handing to a thread.
int64_t rows_at_once(int64_t row_length) { return parts_of(1 << 14, row_length); }

// [..., length] as rows whose numbers follow one another.
Tensor as_rows(const Tensor& x) {
  const Tensor rows = x.reshape({-1, x.size(-1)});
  return rows.stride(1) == 1 ? rows : rows.contiguous();
}

float* numbers_of(const Tensor& x) { return x.data_ptr<float>(); }

// Every step of a decode reads all the weights, which with small pages would miss the address cache.
void ask_for_huge_pages(const Tensor& x) {
  constexpr uintptr_t page = 4096;
  const uintptr_t skipped = -reinterpret_cast<uintptr_t>(x.data_ptr()) % page;
  if (x.nbytes() > skipped)
    ::madvise(static_cast<char*>(x.data_ptr()) + skipped, x.nbytes() - skipped, MADV_HUGEPAGE);
}

class VectorKernels final : public Kernels {
 public:
  Tensor pack(const Tensor& matrix) const override {
    const int64_t outputs = matrix.size(0);
    const int64_t inputs = matrix.size(1);
    Tensor packed = at::empty({parts_of(outputs, width_), inputs, width_}, at::kFloat);
    ask_for_huge_pages(packed);
    in_parallel(packed.size(0), 8, [&, from = numbers_of(matrix), to = numbers_of(packed)](int64_t panel) {
      const int64_t first = panel * width_;
      simd::pack_panel(from + first * inputs, std::min(width_, outputs - first), inputs, to + first * inputs);
    });
    return packed;
  }

  Tensor project(const Tensor& x, const Weights::Affine& projection) const override {
    constexpr int64_t tile_rows = 12;
    constexpr int64_t most_rows = 12 * tile_rows;
    const Tensor from = as_rows(x);
    const int64_t rows = from.size(0);
    const int64_t inputs = from.size(1);
    const int64_t outputs = projection.weight.outputs;
    at::DimVector shape(x.sizes());
    shape.back() = outputs;
    Tensor y = at::empty(shape, at::kFloat);

    // A task is a block of rows times a strip of outputs. There are several for each thread, so that none
    // waits.
    const int64_t block_rows = parts_of(parts_of(rows, parts_of(rows, most_rows)), tile_rows) * tile_rows;
    const int64_t blocks = parts_of(rows, block_rows);
    const int64_t strip = parts_of(outputs, parts_of(12 * at::get_num_threads(), blocks) * width_) * width_;
    const int64_t strips = parts_of(outputs, strip);
    in_parallel(blocks * strips, parts_of(1 << 17, block_rows * strip * inputs), [&](int64_t task) {
      const int64_t row = task / strips * block_rows;
      const int64_t output = task % strips * strip;
      simd::multiply({.x = numbers_of(from) + row * from.stride(0),
                      .x_stride = from.stride(0),
                      .rows = std::min(block_rows, rows - row),
                      .inputs = inputs,
                      .panels = numbers_of(projection.weight.values) + output * inputs,
                      .outputs = std::min(strip, outputs - output),
                      .y = numbers_of(y) + row * outputs + output,
                      .y_stride = outputs});
    });
    if (projection.bias.values.defined()) y.add_(projection.bias.values);
    return y;
  }

  Tensor look_up(const Weight& matrix, const Tensor& rows) const override {
    return matrix.values.transpose(1, 2).index({rows.div(width_, "floor"), rows % width_}).contiguous();
  }

  Tensor normalize(const Tensor& x, const Weights::Affine& norm, NormKind kind,
                   double epsilon) const override {
    if (kind == NormKind::layer || kind == NormKind::layer_unweighted)
      return Kernels::normalize(x, norm, kind, epsilon);
    const Tensor from = as_rows(x);
    const int64_t length = from.size(1);
    Tensor y = at::empty(x.sizes(), at::kFloat);
    in_parallel(from.size(0), rows_at_once(length), [&](int64_t row) {
      simd::rms_norm(numbers_of(from) + row * from.stride(0), numbers_of(norm.weight.values),
                     kind == NormKind::rms ? 0 : 1, static_cast<float>(epsilon), length,
                     numbers_of(y) + row * length);
    });
    return y;
  }

  Tensor activate(const Tensor& x, Activation activation, bool gated) const override {
    if (activation == Activation::gelu || activation == Activation::relu)
      return Kernels::activate(x, activation, gated);
    // (1 + tanh(u)) / 2 is sigmoid(2u).
    constexpr float gelu_slope = 2 * std::numbers::sqrt2_v<float> * std::numbers::inv_sqrtpi_v<float>;
    const bool is_silu = activation == Activation::silu;
    const Tensor wide = x.contiguous();
    const int64_t length = wide.size(-1) / (gated ? 2 : 1);
    in_parallel(wide.numel() / wide.size(-1), rows_at_once(length), [&](int64_t row) {
      float* own = numbers_of(wide) + row * wide.size(-1);
      simd::sigmoid_gate(own, gated ? own + length : nullptr, is_silu ? 1 : gelu_slope,
                         is_silu ? 0 : 0.044715F * gelu_slope, length);
    });
    return wide.narrow(-1, 0, length);
  }

  void rotate(const Tensor& heads, const Rotation& rotation) const override {
    const int64_t tokens = heads.size(1);
    const int64_t half = heads.size(3) / 2;
    const int64_t angle_rows = rotation.cos.numel() / half;
    in_parallel(heads.size(0) * tokens, rows_at_once(heads.size(2) * half), [&](int64_t token) {
      const int64_t angles = token % angle_rows * half;
      simd::rotate(numbers_of(heads) + token / tokens * heads.stride(0) + token % tokens * heads.stride(1),
                   heads.size(2), half, numbers_of(rotation.cos) + angles, numbers_of(rotation.sin) + angles);
    });
  }

  Sight sight(const Tensor& ranges, int64_t, const at::TensorOptions&) const override {
    return {.ranges = ranges.contiguous()};
  }

  void attend(PartialAttention& sum, const Tensor& queries, const Tensor& keys, const Tensor& values,
              const Sight& sight, const AttentionOptions& options) const override {
    if (!sum.output.defined()) {
      sum = {at::zeros(queries.sizes(), at::kFloat),
             at::full(queries.sizes().slice(0, 3), unseen, at::kFloat)};
    }
    const int64_t tokens = queries.size(1);
    const int64_t heads = queries.size(2);
    const int64_t head_dim = queries.size(3);
    const int64_t kv_heads = keys.size(1);
    const int64_t key_count = keys.size(2);
    const int64_t group = heads / kv_heads;
    const int64_t panels = parts_of(tokens * group, width_);
    const int64_t* ranges = sight.ranges.defined() ? sight.ranges.const_data_ptr<int64_t>() : nullptr;
    float* const outputs = numbers_of(sum.output);
    float* const log_weights = numbers_of(sum.log_weights);
    // A task is a panel of the queries that share one row's key head.
    in_parallel(queries.size(0) * kv_heads * panels, rows_at_once(key_count * head_dim), [&](int64_t task) {
      const int64_t row = task / panels / kv_heads;
      const int64_t kv_head = task / panels % kv_heads;
      const int64_t first = task % panels * width_;
      const float* const numbers = numbers_of(queries) + row * queries.stride(0);
      const int64_t token_stride = queries.stride(1);
      c10::SmallVector<simd::Query, 32> panel;
      for (int64_t i = first; i < std::min(first + width_, tokens * group); ++i) {
        const int64_t token = i / group;
        const int64_t head = kv_head * group + i % group;
        const int64_t place = (row * tokens + token) * heads + head;
        panel.push_back({.numbers = numbers + token * token_stride + head * head_dim,
                         .sees = ranges != nullptr
                                     ? simd::KeyRange{ranges[2 * token], ranges[2 * token + 1]}
                                     : simd::KeyRange{0, sight.is_causal ? token + 1 : key_count},
                         .output = outputs + place * head_dim,
                         .log_weight = log_weights + place});
      }
      simd::attend(panel.data(), std::ssize(panel),
                   {.keys = numbers_of(keys) + row * keys.stride(0) + kv_head * keys.stride(1),
                    .key_stride = keys.stride(2),
                    .values = numbers_of(values) + row * values.stride(0) + kv_head * values.stride(1),
                    .value_stride = values.stride(2),
                    .head_dim = head_dim,
                    .scale = static_cast<float>(options.scale),
                    .cap = static_cast<float>(options.cap.value_or(0))});
    });
  }

  Tensor weigh(const Tensor& logits, double temperature) const override {
    Tensor weights = logits.contiguous();
    in_parallel(weights.size(0), rows_at_once(weights.size(1)), [&](int64_t row) {
      simd::exponentiate(numbers_of(weights) + row * weights.size(1), static_cast<float>(1 / temperature),
                         weights.size(1));
    });
    return weights;
  }

 private:
  int64_t width_ = simd::panel_width();
};

}  // namespace

std::unique_ptr<Kernels> make_vector_kernels() { return std::make_unique<VectorKernels>(); }

}  // namespace patchsweep
