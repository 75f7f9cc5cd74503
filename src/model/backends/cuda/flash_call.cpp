#include "src/model/backends/cuda/flash_call.h"

#include <ATen/ops/_flash_attention_forward.h>
#include <ATen/ops/empty.h>

#include <limits>

#include "src/model/backends/cuda/numbers.h"
#include "src/model/backends/cuda/tile_attention.h"

namespace patchsweep::model::cuda {

namespace {

struct Mask {
  bool is_causal = false;
  int window = 0;  // 0 is none
};

[[noreturn]] void refuse_batch() {
  throw Error("a batch is too large for flash attention; set a lower `tokens` or `memory_gib` in [batch]");
}

FlashResult with_flashinfer(const FlashAttention& layer, const FlashPlan::Call& call, const Tensor& queries,
                            Mask mask) {
  // The kernel's offsets have 32 bits.
  constexpr uint32_t most_numbers = std::numeric_limits<int32_t>::max();
  if (std::max(queries.numel(), layer.pool.keys.numel()) > most_numbers) refuse_batch();
  const arch::Architecture& model = layer.backend.architecture();
  const auto kv_heads = static_cast<int>(queries.size(1));
  const auto cap = static_cast<float>(model.score_cap.value_or(0));
  const Tensor outputs = at::empty(queries.sizes(), queries.options());
  const Tensor log_sum_exp = at::empty({call.places, kv_heads}, layer.backend.floats());
  launch(
      TileAttention{.queries = numbers_of<Bfloat16>(queries),
                    .keys = numbers_of<Bfloat16>(layer.pool.keys),
                    .values = numbers_of<Bfloat16>(layer.pool.values),
                    .pool_slots = layer.pool.keys.size(1),
                    .kv_heads = kv_heads,
                    .head_dim = static_cast<int>(queries.size(2)),
                    .rule = {.scale = static_cast<float>(model.attention_scale),
                             .cap_reciprocal = cap == 0 ? 0 : 1 / cap,
                             .cap = cap,
                             .is_causal = mask.is_causal,
                             .window = mask.window == 0 ? most_numbers : static_cast<uint32_t>(mask.window)},
                    .tile_queries = layer.plan.kernel.tile_queries,
                    .tiles = call.key_counts.size,
                    .query_starts = call.query_starts.on_device(),
                    .key_starts = call.key_starts.on_device(),
                    .key_counts = call.key_counts.on_device(),
                    .counting = call.counting.on_device(),
                    .zeros = call.zeros.on_device(),
                    .outputs = numbers_of<Bfloat16>(outputs),
                    .log_sum_exp = numbers_of(log_sum_exp)},
      layer.backend.stream());
  return {outputs, log_sum_exp, {.place_stride = kv_heads, .head_stride = 1}};
}

// With a count for each tile, a tile's keys can be any span of the pool, so no block table is needed.
FlashResult with_libtorch(const FlashAttention& layer, const FlashPlan::Call& call, const Tensor& queries,
                          Mask mask) {
  constexpr int64_t most_tiles = 65535;
  if (call.key_counts.size > most_tiles) refuse_batch();
  const Backend& backend = layer.backend;
  const int64_t keys_before = mask.window - 1;  // to the operator, -1 is no limit
  // It takes another kernel if the window is no shorter than this, which must not follow the pool's size.
  const int64_t most_keys = std::max<int64_t>(layer.pool.keys.size(1), mask.window + 1);
  const auto result = at::_flash_attention_forward(
      queries, layer.pool.keys.transpose(0, 1), layer.pool.values.transpose(0, 1),
      backend.tensor_of(call.query_starts), backend.tensor_of(call.key_starts),
      /*max_q=*/layer.plan.kernel.tile_queries, /*max_k=*/most_keys, /*dropout_p=*/0, mask.is_causal,
      /*return_debug_mask=*/false, backend.architecture().attention_scale, keys_before,
      /*window_size_right=*/-1, backend.tensor_of(call.key_counts));
  return {std::get<0>(result),
          std::get<1>(result),
          {.place_stride = 1, .head_stride = static_cast<int>(call.places), .to_base_two = log2_of_e}};
}

FlashResult make_call(const FlashAttention& layer, const FlashPlan::Call& call, Mask mask) {
  FlashResult result;
  if (call.places > 0) {
    const auto with_library =
        layer.plan.kernel.library == FlashKernel::Library::flashinfer ? with_flashinfer : with_libtorch;
    result = with_library(layer, call, layer.queries.narrow(0, call.first_place, call.places), mask);
  }
  result.for_merging.outputs = numbers_of<Bfloat16>(result.outputs);
  result.for_merging.log_sum_exp = numbers_of(result.log_sum_exp);
  result.for_merging.first_place = static_cast<int>(call.first_place);
  return result;
}

}  // namespace

FlashResult FlashAttention::whole() const { return make_call(*this, plan.whole, {}); }

FlashResult FlashAttention::causal(int window) const {
  return make_call(*this, plan.causal, {.is_causal = true, .window = window});
}

}  // namespace patchsweep::model::cuda
