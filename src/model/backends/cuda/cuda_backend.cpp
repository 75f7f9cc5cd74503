#include <ATen/ops/empty.h>
#include <ATen/ops/from_blob.h>
#include <ATen/ops/mm.h>

#include <algorithm>
#include <limits>

#include "src/base/rounding.h"
#include "src/model/backends/cuda/expert_call.h"
#include "src/model/backends/cuda/flash_call.h"
#include "src/model/backends/cuda/graph_cache.h"
#include "src/model/backends/cuda/kernels.h"
#include "src/model/backends/cuda/numbers.h"
#include "src/model/backends/cuda/packed_call.h"
#include "src/model/backends/cuda/pinned_product.h"
#include "src/model/backends/cuda/recurrent_call.h"
#include "src/model/backends/reference/reference_backend.h"

namespace patchsweep::model::cuda {

namespace {

GateFunction gate_function_of(arch::Activation activation) {
  switch (activation) {
    case arch::Activation::gelu: return GateFunction::gelu;
    case arch::Activation::gelu_tanh: return GateFunction::gelu_tanh;
    case arch::Activation::relu: return GateFunction::relu;
    case arch::Activation::clamped_swiglu:  // which has a kernel of its own
    case arch::Activation::silu: break;
  }
  return GateFunction::silu;
}

struct CudaPlan final : AttentionPlan {
  int window = 0;
  InputList<int32_t> offsets;  // of each row's ranges, and of its places
  std::optional<FlashPlan> flash;
  InputList<KeyRange> ranges;  // for our own kernel, where there is no flash plan
};

// The libraries' matrix products and flash attention, with our own kernels for all between them. `Operand` is
// the operand type as the kernels know it. A Llama layer of a decode step is ten launches.
template <class Operand>
class CudaBackend final : public ReferenceBackend {
 public:
  explicit CudaBackend(BackendSetting setting) : ReferenceBackend(std::move(setting)) {
    if (std::ranges::max(shard().heads, {}, &arch::HeadShard::dim).dim > largest_head)
      throw Error("the CUDA kernels take heads of at most {} numbers", largest_head);
  }

  // A small step takes as long as reading the weights, however it is padded.
  int64_t padded_rows(int64_t rows) const override { return round_up_coarsely(rows, fewest_product_rows); }

  void run(Batch& batch, const std::function<void()>& pass) override {
    const std::span<const std::byte> bytes = batch.inputs.bytes();
    const int64_t count = std::ssize(bytes) / int64_t{sizeof(int32_t)};
    if (batch.phase == Phase::prefill) {
      inputs_ = allocate({count}, at::kInt);
    } else {
      if (!decode_inputs_.defined() || decode_inputs_.size(0) < count) {
        constexpr int64_t smallest = 1 << 20;
        graphs_.clear();  // they read the buffer that is about to go
        decode_inputs_ = allocate({std::max(smallest, 2 * count)}, at::kInt);
      }
      inputs_ = decode_inputs_;
    }
    cuda::upload(at::from_blob(const_cast<std::byte*>(bytes.data()), {count}, at::kInt),
                 first_rows(inputs_, count));
    batch.inputs.device_copy = numbers_of<std::byte>(inputs_);
    // Each layer's products must take one way in all prefills, or a row's bits would follow its batch.
    constexpr int64_t most_rows_unpacking = 64;
    unpacks_first_ = batch.phase == Phase::prefill || batch.rows() > most_rows_unpacking;
    batch.phase == Phase::prefill ? pass() : graphs_.run(batch.inputs.shape(), pass);
    unpacks_first_ = false;
  }

  void forget_recordings() override { graphs_.clear(); }

  Tensor tensor_of(const InputList<int32_t>& list) const override {
    return inputs_.narrow(0, list.offset / int64_t{sizeof(int32_t)}, list.size);
  }

  void look_up(const Weight& matrix, const InputList<int32_t>& rows, const Tensor& into) const override {
    const auto look_up_in = [&]<class Matrix>(const Matrix& numbers) {
      queue(LookUp<Matrix>{numbers, rows.on_device(), into.size(1), numbers_of(into)}, rows.size);
    };
    if (matrix.format) return look_up_in(packed_rows_of(matrix));
    look_up_in(PlainRows<Operand>{numbers_of<Operand>(matrix.values)});
  }

  bool takes_packed_weights() const override { return true; }

  void linear(const Tensor& x, const Weights::Affine& projection, const Tensor& into) const override {
    const Weight& matrix = projection.weight;
    if (!matrix.format) {
      multiply(x, matrix.values, into);
    } else if (unpacks_first_) {
      multiply(matrix.in_own_order(x), unpacked<Operand>(*this, matrix), into);
    } else {
      multiply_unpacking<Operand>(*this, matrix.in_own_order(x), matrix, into);
    }
    if (projection.bias.values.defined()) into.add_(projection.bias.values);
  }

  Tensor add_and_norm(const Tensor& stream, const Tensor& branch,
                      const Weights::Affine* norm) const override {
    Tensor output = at::empty(stream.sizes(), operands());
    queue(AddAndNorm<Operand>{.stream = numbers_of(stream),
                              .branch = numbers_of(branch),
                              .norm = norm == nullptr ? NormOptions() : options_of(*norm),
                              .width = static_cast<int>(stream.size(1)),
                              .output = numbers_of<Operand>(output)},
          stream.size(0));
    return output;
  }

  void norm_in_place(const Tensor& x, const Weights::Affine& norm) const override {
    queue(AddAndNorm<float>{.stream = numbers_of(x),
                            .norm = options_of(norm),
                            .width = static_cast<int>(x.size(1)),
                            .output = numbers_of(x)},
          x.size(0));
  }

  Tensor activate(const Tensor& wide) const override {
    const auto width = static_cast<int>(active_width(wide));
    const auto stretches = static_cast<int>(parts_of(width, Gate<Operand>::stretch));
    Tensor output = at::empty({wide.size(0), width}, operands());
    if (architecture().activation == arch::Activation::clamped_swiglu) {
      queue(ClampedSwiglu<Operand>{numbers_of<Operand>(wide), width, arch::swiglu_limit, arch::swiglu_slope,
                                   numbers_of<Operand>(output)},
            wide.size(0));
      return output;
    }
    queue(Gate<Operand>{.wide = numbers_of<Operand>(wide),
                        .function = gate_function_of(architecture().activation),
                        .is_gated = architecture().gated_mlp,
                        .width = width,
                        .stretches = stretches,
                        .output = numbers_of<Operand>(output)},
          wide.size(0) * stretches);
    return output;
  }

  Routing route(const Tensor& scores, const arch::Experts& experts) const override {
    return cuda::route(*this, scores, experts);
  }

  void mix_experts(const Tensor& x, const Routing& routing, const Weights::Branch& experts,
                   const Tensor& into) const override {
    cuda::mix_experts<Operand>(*this, x, routing, experts, into);
  }

  Tensor square_sums(const Tensor& qkv, const arch::HeadShard& heads, float query_factor,
                     float key_factor) const override {
    Tensor sums = at::empty({qkv.size(0), 2}, floats());
    queue(SquareSums{numbers_of(qkv), head_shape(heads), query_factor, key_factor, numbers_of(sums)},
          sums.numel());
    return sums;
  }

  std::unique_ptr<AttentionPlan> plan_attention(Batch& batch, int64_t sequences, int window,
                                                const arch::HeadShard& heads) const override {
    VisibleKeys visible(std::span(batch.sequences).first(sequences), window);
    auto plan = std::make_unique<CudaPlan>();
    plan->window = window;
    plan->offsets = batch.inputs.add(visible.offsets);
    if (const auto kernel = choose_flash_kernel(architecture(), heads, batch.phase); kernel && is_bfloat16) {
      const FlashPlan::Groups groups{static_cast<int32_t>(heads.group()),
                                     static_cast<int32_t>(heads.whole_group)};
      plan->flash.emplace(batch, sequences, visible, groups, *kernel);
      return plan;
    }
    visible.ranges.resize(padded_size(batch, std::ssize(visible.ranges)));
    plan->ranges = batch.inputs.add(visible.ranges);
    return plan;
  }

  Tensor attend(const AttentionInputs& inputs) const override {
    const auto& plan = static_cast<const CudaPlan&>(inputs.plan);
    const int64_t rows = inputs.qkv.size(0);
    const Tensor queries = rope_and_store(inputs, plan);
    Tensor output = at::empty({rows, inputs.heads.width()}, operands());
    if (!plan.flash) {
      const bool is_usual = inputs.heads.dim <= largest_usual_head;
      is_usual ? attend_unaided<largest_usual_head>(inputs, queries, output)
               : attend_unaided<largest_head>(inputs, queries, output);
      return output;
    }
    const FlashAttention flash{*this, *plan.flash, queries, inputs.pool};
    const FlashResult whole = flash.whole();
    const FlashResult causal = flash.causal(plan.window);
    queue(MergeAttention{.whole = whole.for_merging,
                         .causal = causal.for_merging,
                         .place_offsets = plan.offsets.on_device(),
                         .places = plan.flash->places.on_device(),
                         .shape = head_shape(inputs.heads),
                         .sinks = numbers_of(inputs.weights.sinks.values),
                         .output = numbers_of<Bfloat16>(output)},
          rows);
    return output;
  }

  Tensor recur(const RecurrentInputs& inputs) const override { return cuda::recur<Operand>(*this, inputs); }

  void gate(const Tensor& x, const Tensor& gates) const override {
    const auto multiply_in = [&]<class Number>(Number* numbers) {
      queue(SigmoidGate<Number>{numbers, numbers_of(gates), static_cast<int>(x.size(1)), gates.size(1) == 1},
            x.size(0));
    };
    x.scalar_type() == at::kFloat ? multiply_in(numbers_of(x)) : multiply_in(numbers_of<Operand>(x));
  }

  void edit(const Tensor& x, const InputList<RowEdit>& edits, const Tensor& vectors) const override {
    queue(EditRows{numbers_of(x), edits.on_device(), numbers_of(vectors), vectors.stride(0), x.size(1)},
          edits.size);
  }

  void copy_rows(const Tensor& from, const InputList<RowCopy>& copies, const Tensor& to) const override {
    queue(CopyRows{numbers_of(from), copies.on_device(), from.size(1), numbers_of(to), to.stride(0)},
          copies.size);
  }

  Tensor sampling_weights(const Tensor& logits, const Sampling& sampling) const override {
    Tensor weights = logits.div_(sampling.temperature).softmax(1);
    if (sampling.top_k > 0 || sampling.top_p < 1) {
      queue(KeepLikeliest{numbers_of(weights), weights.size(1), sampling.top_k,
                          static_cast<float>(sampling.top_p)},
            weights.size(0));
    }
    return weights;
  }

 private:
  static constexpr bool is_bfloat16 = std::is_same_v<Operand, Bfloat16>;

  Tensor plain_numbers(const Weight& matrix) const override {
    return matrix.format ? matrix.in_plain_order(unpacked<Operand>(*this, matrix)) : matrix.values;
  }

  void multiply(const Tensor& x, const Tensor& matrix, const Tensor& into) const {
    if constexpr (is_bfloat16) {
      const ProductShape shape{matrix.size(0), matrix.size(1), into.scalar_type() == at::kFloat};
      PinnedProduct::of(shape, device()).multiply(x, matrix, into);
    } else {
      // Float32 is not rounded again between the layers, so the order of a sum stays in its last digits.
      Tensor same_memory = into;
      at::mm_out(same_memory, x, matrix.t());
    }
  }

  void queue(const AnyKernel& kernel, int64_t tasks) const {
    if (tasks > 0) launch(kernel, tasks, stream());
  }

  template <int LargestHead>
  void attend_unaided(const AttentionInputs& inputs, const Tensor& queries, const Tensor& output) const {
    const auto& plan = static_cast<const CudaPlan&>(inputs.plan);
    queue(Attend<Operand, LargestHead>{.queries = numbers_of<Operand>(queries),
                                       .keys = numbers_of<Operand>(inputs.pool.keys),
                                       .values = numbers_of<Operand>(inputs.pool.values),
                                       .pool_slots = inputs.pool.keys.size(1),
                                       .range_offsets = plan.offsets.on_device(),
                                       .ranges = plan.ranges.on_device(),
                                       .shape = head_shape(inputs.heads),
                                       .scale = static_cast<float>(architecture().attention_scale),
                                       .cap = static_cast<float>(architecture().score_cap.value_or(0)),
                                       .sinks = numbers_of(inputs.weights.sinks.values),
                                       .output = numbers_of<Operand>(output)},
          output.size(0) * inputs.heads.heads.size);
  }

  HeadShape head_shape(const arch::HeadShard& heads) const {
    return {
        .heads = static_cast<int>(heads.heads.size),
        .kv_heads = static_cast<int>(heads.kv_heads.size),
        .head_dim = heads.dim,
        .group = static_cast<int>(heads.group()),
        .clip = static_cast<float>(architecture().qkv_clip.value_or(std::numeric_limits<double>::infinity())),
        .makes_keys = heads.makes_keys};
  }

  NormOptions options_of(const Weights::Affine& norm) const {
    return {.is_on = true,
            .subtracts_mean = !has_rms_norm(),
            .weight = numbers_of(norm.weight.values),
            .bias = numbers_of(norm.bias.values),
            .weight_offset = norm_weight_offset(),
            .epsilon = static_cast<float>(architecture().norm_epsilon)};
  }

  // Returns the queries, as the plan's attention wants them.
  Tensor rope_and_store(const AttentionInputs& inputs, const CudaPlan& plan) const {
    const int64_t rows = inputs.qkv.size(0);
    const int64_t places =
        plan.flash ? plan.flash->whole.places + plan.flash->causal.places : rows * inputs.heads.group();
    Tensor queries = at::empty({places, inputs.heads.kv_heads.size, inputs.heads.dim}, operands());
    queue(RopeAndStore<Operand>{.qkv = numbers_of(inputs.qkv),
                                .shape = head_shape(inputs.heads),
                                .query_weight = numbers_of(inputs.weights.query_norm.weight.values),
                                .key_weight = numbers_of(inputs.weights.key_norm.weight.values),
                                .mean_squares = numbers_of(inputs.mean_squares),
                                .norms_values = architecture().norms_values,
                                .weight_offset = norm_weight_offset(),
                                .epsilon = static_cast<float>(architecture().norm_epsilon),
                                .pairs = static_cast<int>(inputs.rotation.pairs()),
                                .cos = numbers_of(inputs.rotation.cos),
                                .sin = numbers_of(inputs.rotation.sin),
                                .slots = inputs.slots.on_device(),
                                .pool_slots = inputs.pool.keys.size(1),
                                .keys = numbers_of<Operand>(inputs.pool.keys),
                                .values = numbers_of<Operand>(inputs.pool.values),
                                .place_offsets = plan.offsets.on_device(),
                                .places = plan.flash ? plan.flash->places.on_device() : nullptr,
                                .queries = numbers_of<Operand>(queries)},
          rows * inputs.heads.qkv_width() / inputs.heads.dim);
    return queries;
  }

  Tensor inputs_;         // the lists of the pass at work
  Tensor decode_inputs_;  // it stays in place, so graphs can read it
  GraphCache graphs_;
  // With many rows, it is quicker to unpack a quantised matrix for the moment, and let cuBLAS multiply by it.
  bool unpacks_first_ = false;
};

}  // namespace

}  // namespace patchsweep::model::cuda

std::unique_ptr<patchsweep::model::Backend> patchsweep::model::make_cuda_backend(BackendSetting setting) {
  if (setting.operand_type == at::kFloat)
    return std::make_unique<cuda::CudaBackend<float>>(std::move(setting));
  return std::make_unique<cuda::CudaBackend<cuda::Bfloat16>>(std::move(setting));
}
