#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/empty.h>
#include <c10/util/SmallVector.h>
#include <sys/mman.h>

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "src/model/backends/reference/reference_backend.h"
#include "src/model/backends/simd/float_rows.h"
#include "src/model/backends/simd/matrices.h"
#include "src/model/backends/simd/mixture.h"
#include "src/model/backends/simd/parallel.h"
#include "src/model/backends/simd/recurrence.h"
#include "src/model/backends/simd/simd.h"

namespace patchsweep::model {

namespace {

using simd::in_parallel;
using simd::numbers_of;
using simd::Rows;
using simd::rows_at_once;

// The kernel clears a page when it is first written to, which takes longer than reading weights into it. Here
// all threads share that work.
void touch_pages(const Tensor& memory) {
  constexpr int64_t page = 4096;
  constexpr int64_t pages_at_once = 1024;
  auto* const bytes = static_cast<char*>(memory.data_ptr());
  in_parallel(parts_of(static_cast<int64_t>(memory.nbytes()), page), pages_at_once,
              [&](int64_t index) { bytes[index * page] = 0; });
}

struct SimdPlan final : AttentionPlan {
  SimdPlan(const Batch& batch, int64_t sequences, int window)
      : visible(std::span(batch.sequences).first(sequences), window) {}

  VisibleKeys visible;
};

// Hand-written kernels for a CPU. Matrices stay in the type that they were loaded in, and all but their
// products is float32.
class SimdBackend final : public ReferenceBackend {
 public:
  SimdBackend(BackendSetting setting, std::optional<simd::Bfloat16Unit> unit)
      : ReferenceBackend(std::move(setting)), matrices_(unit) {}

  // Every decode step reads all the weights, which with small pages would miss the address cache.
  Tensor allocate(at::IntArrayRef shape, at::ScalarType type) const override {
    constexpr uintptr_t page = 4096;
    Tensor memory = at::empty(shape, type);
    const uintptr_t skipped = -reinterpret_cast<uintptr_t>(memory.data_ptr()) % page;
    if (memory.nbytes() > skipped)
      ::madvise(static_cast<char*>(memory.data_ptr()) + skipped, memory.nbytes() - skipped, MADV_HUGEPAGE);
    return memory;
  }

  Tensor make_matrices(int64_t count, int64_t outputs, int64_t inputs, at::ScalarType type,
                       const std::function<void(const Tensor&)>& fill) const override {
    const Tensor padded = allocate({count, matrices_.padded_outputs(outputs), inputs}, type);
    touch_pages(padded);
    fill(padded.narrow(1, 0, outputs));
    return matrices_.pack(padded, outputs);
  }

  bool takes_packed_weights() const override { return true; }

  Weight make_packed(const StackShape& shape, const arch::PackedFormat& format,
                     const std::function<void(const Weight&)>& fill) const override {
    const auto fill_padded = [&](Weight padded) {
      touch_pages(padded.values);
      for (Tensor* part : {&padded.values, &padded.scales, &padded.offsets}) {
        if (!part->defined()) continue;
        part->slice(1, shape.outputs).zero_();
        *part = part->narrow(1, 0, shape.outputs);
      }
      padded.outputs = shape.outputs;
      fill(padded);
    };
    const StackShape padded{shape.count, matrices_.padded_outputs(shape.outputs), shape.inputs};
    return matrices_.pack(Backend::make_packed(padded, format, fill_padded), shape.outputs);
  }

  void look_up(const Weight& matrix, const InputList<int32_t>& rows, const Tensor& into) const override {
    matrices_.look_up(matrix, rows.on_host(), into);
  }

  void linear(const Tensor& x, const Weights::Affine& projection, const Tensor& into) const override {
    matrices_.multiply(x, projection.weight, into);
    const float* const bias = numbers_of(projection.bias.values);
    if (bias == nullptr) return;
    const Rows rows(into);
    const int64_t length = into.size(1);
    in_parallel(into.size(0), rows_at_once(length),
                [&](int64_t row) { simd::add(bias, 1, length, rows[row]); });
  }

  Tensor rows_of(const Weight& matrix, const std::vector<int32_t>& rows) const override {
    Tensor found = at::empty({std::ssize(rows), simd::Matrices::inputs_of(matrix)}, at::kFloat);
    matrices_.look_up(matrix, rows, found);
    return found;
  }

  Tensor product(const Tensor& x, const Weight& matrix) const override {
    Tensor result = at::empty({x.size(0), matrix.outputs}, at::kFloat);
    matrices_.multiply(x.contiguous(), matrix, result);
    return result;
  }

  // The kernels sum over a matrix's inputs only, so the way back has a transposed copy of each matrix. That
  // of a quantised matrix is several times its size, and is not kept.
  Tensor backward_product(const Tensor& x, const Weight& matrix) const override {
    const int64_t padding = matrices_.padded_outputs(matrix.outputs) - matrix.outputs;
    const Tensor padded = padding == 0 ? x : at::constant_pad_nd(x, {0, padding});
    if (matrix.format)
      return matrix.in_plain_order(product(padded, transpose_of(matrices_.unpacked(matrix))));
    Weight& transposed = transposes_[matrix.values.const_data_ptr()];
    if (!transposed.values.defined()) transposed = transpose_of(matrix.values);
    return product(padded, transposed);
  }

  Tensor add_and_norm(const Tensor& stream, const Tensor& branch,
                      const Weights::Affine* norm) const override {
    if (norm == nullptr || !has_rms_norm()) return ReferenceBackend::add_and_norm(stream, branch, norm);
    Tensor normed = at::empty(stream.sizes(), at::kFloat);
    rms_norm(stream, branch, *norm, normed);
    return normed;
  }

  void norm_in_place(const Tensor& x, const Weights::Affine& norm) const override {
    if (!has_rms_norm()) return ReferenceBackend::norm_in_place(x, norm);
    rms_norm(x, {}, norm, x);
  }

  Tensor activate(const Tensor& wide) const override {
    const arch::Activation activation = architecture().activation;
    if (activation == arch::Activation::gelu || activation == arch::Activation::relu)
      return ReferenceBackend::activate(wide);
    // (1 + tanh(u)) / 2 is sigmoid(2u).
    constexpr float gelu_slope = 2 * std::numbers::sqrt2_v<float> * std::numbers::inv_sqrtpi_v<float>;
    const float linear = activation == arch::Activation::silu ? 1 : gelu_slope;
    const float cubic = activation == arch::Activation::silu ? 0 : 0.044715F * gelu_slope;
    const int64_t length = active_width(wide);
    const Rows rows(wide);
    in_parallel(wide.size(0), rows_at_once(length), [&](int64_t row) {
      if (activation == arch::Activation::clamped_swiglu) return simd::clamped_swiglu(rows[row], length);
      simd::sigmoid_gate(rows[row], architecture().gated_mlp ? rows[row] + length : nullptr, linear, cubic,
                         length);
    });
    return wide.narrow(1, 0, length);
  }

  void mix_experts(const Tensor& x, const Routing& routing, const Weights::Branch& experts,
                   const Tensor& into) const override {
    const auto run = [&](const Tensor& rows, int64_t expert) { return run_expert(rows, experts, expert); };
    simd::mix_experts(x, routing, run, into);
  }

  Tensor square_sums(const Tensor& qkv, const arch::HeadShard& heads, float query_factor,
                     float key_factor) const override {
    const int64_t query_width = heads.width();
    const int64_t key_width = heads.kv_heads.size * heads.dim;
    Tensor sums = at::empty({qkv.size(0), 2}, at::kFloat);
    const Rows from(qkv);
    const Rows to(sums);
    in_parallel(qkv.size(0), rows_at_once(query_width), [&](int64_t row) {
      to[row][0] = query_factor * simd::dot(from[row], from[row], query_width);
      to[row][1] = key_factor * simd::dot(from[row] + query_width, from[row] + query_width, key_width);
    });
    return sums;
  }

  std::unique_ptr<AttentionPlan> plan_attention(Batch& batch, int64_t sequences, int window,
                                                const arch::HeadShard&) const override {
    return std::make_unique<SimdPlan>(batch, sequences, window);
  }

  Tensor attend(const AttentionInputs& inputs) const override {
    rope_and_store(inputs);
    const int64_t rows = inputs.qkv.size(0);
    Tensor outputs = at::empty({rows, inputs.heads.width()}, at::kFloat);
    // A task is a panel of neighbouring queries that share a key head.
    const int64_t queries = rows * inputs.heads.group();
    const int64_t panels = parts_of(queries, width_);
    in_parallel(inputs.heads.kv_heads.size * panels, 1, [&](int64_t task) {
      const int64_t first = task % panels * width_;
      attend_panel(inputs, task / panels, first, std::min(width_, queries - first), Rows(outputs));
    });
    return outputs;
  }

  Tensor recur(const RecurrentInputs& inputs) const override {
    return simd::recur(inputs, static_cast<float>(architecture().norm_epsilon));
  }

  void gate(const Tensor& x, const Tensor& gates) const override {
    const int64_t length = x.size(1);
    const bool has_one_gate = gates.size(1) == 1;
    const Rows rows(x);
    const Rows own_gates(gates);
    in_parallel(x.size(0), rows_at_once(length),
                [&](int64_t row) { simd::gate(rows[row], own_gates[row], has_one_gate, length); });
  }

  void edit(const Tensor& x, const InputList<RowEdit>& edits, const Tensor& vectors) const override {
    const int64_t length = x.size(1);
    const Rows rows(x);
    const Rows table(vectors);
    // Two edits of one row would race, and a list never has them.
    in_parallel(edits.size, rows_at_once(length), [&](int64_t index) {
      const auto& [row, vector, keep, gain, pull, reader] = edits.on_host()[index];
      if (row == no_row) return;
      float* const own = rows[row];
      const float along = pull == 0 ? gain : gain + pull * simd::dot(own, table[reader], length);
      for (int64_t i = 0; i < length; ++i)
        own[i] = (keep == 0 ? 0 : keep * own[i]) + (along == 0 ? 0 : along * table[vector][i]);
    });
  }

  void copy_rows(const Tensor& from, const InputList<RowCopy>& copies, const Tensor& to) const override {
    const int64_t length = from.size(1);
    const Rows sources(from);
    const Rows targets(to);
    in_parallel(copies.size, rows_at_once(length), [&](int64_t index) {
      const RowCopy& copy = copies.on_host()[index];
      if (copy.from != no_row) std::copy_n(sources[copy.from], length, targets[copy.to]);
    });
  }

  void move_keys(const Tensor& pool, std::span<const KvMove> moves) const override {
    const int64_t head_dim = pool.size(2);
    const Rows heads(pool);
    in_parallel(pool.size(0), 4, [&](int64_t head) {
      for (const auto& [from, to] : moves) {
        const float* const first = heads[head] + from.slot * head_dim;
        std::copy(first, first + from.length * head_dim, heads[head] + to * head_dim);
      }
    });
  }

  Tensor sampling_weights(const Tensor& logits, const Sampling& sampling) const override {
    const int64_t length = logits.size(1);
    const Rows rows(logits);
    in_parallel(logits.size(0), rows_at_once(length), [&](int64_t row) {
      simd::exponentiate(rows[row], static_cast<float>(1 / sampling.temperature), length);
    });
    keep_likeliest(logits, sampling);
    return logits;
  }

 private:
  Weight transpose_of(const Tensor& panels) const {
    const int64_t inputs = simd::Matrices::inputs_of({panels});
    const auto fill = [&](const Tensor& into) { simd::Matrices::transpose(panels, into); };
    return {make_matrix(inputs, panels.size(0) * width_, panels.scalar_type(), fill), inputs};
  }

  float inverse_root(float mean_square) const {
    return 1 / std::sqrt(mean_square + static_cast<float>(architecture().norm_epsilon));
  }

  void rms_norm_row(const float* x, const float* weight, int64_t length, float* y) const {
    const float factor = inverse_root(simd::dot(x, x, length) / static_cast<float>(length));
    simd::scale(x, factor, weight, norm_weight_offset(), length, y);
  }

  // Adds the branch to x first, unless it is undefined.
  void rms_norm(const Tensor& x, const Tensor& branch, const Weights::Affine& norm,
                const Tensor& into) const {
    const int64_t length = x.size(1);
    const Rows rows(x);
    const Rows added(branch);
    const Rows outputs(into);
    const float* const weight = numbers_of(norm.weight.values);
    in_parallel(x.size(0), rows_at_once(length), [&](int64_t row) {
      if (branch.defined()) simd::add(added[row], 1, length, rows[row]);
      rms_norm_row(rows[row], weight, length, outputs[row]);
    });
  }

  void clip(float* qkv, int64_t length) const {
    if (!architecture().qkv_clip) return;
    const auto limit = static_cast<float>(*architecture().qkv_clip);
    for (int64_t i = 0; i < length; ++i) qkv[i] = std::clamp(qkv[i], -limit, limit);
  }

  // `mean_square` is read only by a norm across heads.
  void norm_heads(float* heads, int64_t count, int64_t head_dim, const float* weight,
                  const float* mean_square) const {
    if (architecture().query_key_norm == arch::QueryKeyNorm::across_heads) {
      simd::scale(heads, inverse_root(*mean_square), weight, 0, count * head_dim, heads);
      return;
    }
    for (int64_t head = 0; head < count; ++head)
      rms_norm_row(heads + head * head_dim, weight, head_dim, heads + head * head_dim);
  }

  // The queries are left in `qkv`.
  void rope_and_store(const AttentionInputs& inputs) const {
    const int64_t head_dim = inputs.heads.dim;
    const int64_t heads = inputs.heads.heads.size;
    const int64_t kv_heads = inputs.heads.made_kv_heads();
    const Rows qkv(inputs.qkv);
    const Rows mean_squares(inputs.mean_squares);
    const int64_t pairs = inputs.rotation.pairs();
    const Rows cos(inputs.rotation.cos);
    const Rows sin(inputs.rotation.sin);
    const Rows stored_keys(inputs.pool.keys);
    const Rows stored_values(inputs.pool.values);
    const float* const query_weight = numbers_of(inputs.weights.query_norm.weight.values);
    const float* const key_weight = numbers_of(inputs.weights.key_norm.weight.values);
    const std::vector<float> ones(head_dim, 1 - norm_weight_offset());
    in_parallel(inputs.qkv.size(0), rows_at_once(inputs.qkv.size(1)), [&](int64_t row) {
      float* const queries = qkv[row];
      float* const keys = queries + heads * head_dim;
      float* const values = keys + kv_heads * head_dim;
      if (architecture().query_key_norm != arch::QueryKeyNorm::none) {
        const float* const squares = mean_squares[row];
        norm_heads(queries, heads, head_dim, query_weight, squares);
        norm_heads(keys, kv_heads, head_dim, key_weight, squares == nullptr ? nullptr : squares + 1);
      }
      if (architecture().norms_values) norm_heads(values, kv_heads, head_dim, ones.data(), nullptr);
      clip(queries, inputs.heads.qkv_width());
      if (pairs > 0) simd::rotate(queries, heads + kv_heads, head_dim, pairs, cos[row], sin[row]);
      const int64_t place = inputs.slots.on_host()[row] * head_dim;
      for (int64_t head = 0; head < kv_heads; ++head) {
        std::copy_n(keys + head * head_dim, head_dim, stored_keys[head] + place);
        std::copy_n(values + head * head_dim, head_dim, stored_values[head] + place);
      }
    });
  }

  // Queries are counted row by row, and within a row over the heads that share `kv_head`. Each KV segment
  // that any of them sees is read once for all of them.
  void attend_panel(const AttentionInputs& inputs, int64_t kv_head, int64_t first, int64_t count,
                    const Rows& outputs) const {
    const auto& plan = static_cast<const SimdPlan&>(inputs.plan);
    const int64_t head_dim = inputs.heads.dim;
    const int64_t group = inputs.heads.group();
    const Rows qkv(inputs.qkv);
    const float* const sinks = numbers_of(inputs.weights.sinks.values);
    struct Use {
      KeyRange range;
      int64_t query;
    };
    c10::SmallVector<Use, 128> uses;
    c10::SmallVector<simd::Query, 32> queries;
    for (int64_t i = 0; i < count; ++i) {
      const int64_t row = (first + i) / group;
      const int64_t head = kv_head * group + (first + i) % group;
      queries.push_back({qkv[row] + head * head_dim, outputs[row] + head * head_dim,
                         sinks == nullptr ? nullptr : sinks + head});
      for (const KeyRange& range : plan.visible.of(row)) uses.push_back({range, i});
    }
    // Every query takes its segments in the text's order, whatever its neighbours are.
    std::ranges::sort(uses, {}, [](const Use& use) {
      return std::pair(use.range.segment_position, use.range.segment_slot);
    });

    c10::SmallVector<simd::Segment, 32> segments;
    for (size_t i = 0; i < uses.size(); ++i) {
      const KeyRange& range = uses[i].range;
      if (i == 0 || range.segment_slot != uses[i - 1].range.segment_slot) {
        segments.push_back({.keys = Rows(inputs.pool.keys)[kv_head] + range.segment_slot * head_dim,
                            .values = Rows(inputs.pool.values)[kv_head] + range.segment_slot * head_dim});
      }
      segments.back().begins[uses[i].query] = range.begin - range.segment_slot;
      segments.back().ends[uses[i].query] = range.end - range.segment_slot;
    }
    simd::attend(queries, segments,
                 {.head_dim = head_dim,
                  .scale = static_cast<float>(architecture().attention_scale),
                  .cap = static_cast<float>(architecture().score_cap.value_or(0))});
  }

  simd::Matrices matrices_;
  mutable std::map<const void*, Weight> transposes_;  // by the matrix's address, made when first needed
  int64_t width_ = simd::panel_width();
};

}  // namespace

std::unique_ptr<Backend> simd::make_backend_with(Bfloat16Unit unit, BackendSetting setting) {
  return std::make_unique<SimdBackend>(std::move(setting), unit);
}

std::unique_ptr<Backend> make_simd_backend(BackendSetting setting, Dtype dtype) {
  if (dtype == Dtype::bfloat16)
    return simd::make_backend_with(simd::fastest_bfloat16_unit(), std::move(setting));
  return std::make_unique<SimdBackend>(std::move(setting), std::nullopt);
}

}  // namespace patchsweep::model
