#include "src/model/attention.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/_scaled_dot_product_efficient_attention.h>
#include <ATen/ops/_scaled_dot_product_flash_attention_for_cpu.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/full.h>

#include "src/model/kernels.h"

namespace patchsweep {
namespace {

// [rows, queries, kv_heads * group, ...] to [rows, queries * group, kv_heads, ...], and back.
Tensor fold_groups(const Tensor& x, int64_t kv_heads) {
  return x.unflatten(2, {kv_heads, -1}).transpose(2, 3).flatten(1, 2);
}
Tensor unfold_groups(const Tensor& x, int64_t queries) {
  return x.unflatten(1, {queries, -1}).transpose(2, 3).flatten(2, 3);
}

// By matrix products and a softmax. It serves capped scores, which no fused kernel takes.
PartialAttention attend_unfused(const Tensor& queries, const Tensor& keys, const Tensor& values,
                                const Sight& sight, const AttentionOptions& options) {
  constexpr int64_t scores_at_once = 1 << 23;
  const int64_t key_count = keys.size(2);
  const int64_t step = std::max<int64_t>(1, scores_at_once / (queries.size(0) * queries.size(2) * key_count));
  std::vector<Tensor> outputs;
  std::vector<Tensor> log_weights;
  for (int64_t first = 0; first < queries.size(1); first += step) {
    const int64_t count = std::min(step, queries.size(1) - first);
    const Tensor folded = fold_groups(queries.narrow(1, first, count), keys.size(1)).transpose(1, 2);
    // [rows, kv_heads, count * group, keys]
    const Tensor scores = folded.matmul(keys.transpose(2, 3)).to(at::kFloat).mul_(options.scale);
    if (options.cap) soft_cap(scores, *options.cap);
    const Tensor mask = sight.is_causal
                            ? at::full({count, key_count}, unseen, scores.options()).triu_(first + 1)
                        : sight.mask.defined() ? sight.mask.narrow(0, first, count)
                                               : Tensor();
    if (mask.defined()) scores.unflatten(2, {count, -1}).add_(mask.unsqueeze(1));
    outputs.push_back(
        unfold_groups(scores.softmax(-1).to(values.scalar_type()).matmul(values).transpose(1, 2), count));
    log_weights.push_back(unfold_groups(scores.logsumexp(-1).transpose(1, 2), count));
  }
  return {at::cat(outputs, 1), at::cat(log_weights, 1)};
}

PartialAttention attend_on_cpu(const Tensor& queries, const Tensor& keys, const Tensor& values,
                               const Sight& sight, const AttentionOptions& options) {
  const auto mask = sight.mask.defined() ? std::optional(sight.mask) : std::nullopt;
  const auto [output, log_weights] = at::_scaled_dot_product_flash_attention_for_cpu(
      queries.transpose(1, 2), keys, values, 0, sight.is_causal, mask, options.scale);
  return {output.transpose(1, 2), log_weights.transpose(1, 2)};
}

PartialAttention attend_on_gpu(const Tensor& queries, const Tensor& keys, const Tensor& values,
                               const Sight& sight, const AttentionOptions& options) {
  // This kernel wants a key head for each query head, and each of the mask's rows aligned to 16 numbers.
  const int64_t heads = queries.size(2);
  const auto for_each_head = [&](const Tensor& x) {
    return x.size(1) == heads ? x : x.repeat_interleave(heads / x.size(1), 1);
  };
  std::optional<Tensor> mask;
  if (sight.mask.defined()) {
    mask = at::constant_pad_nd(sight.mask, {0, 16 - keys.size(2) % 16})
               .narrow(1, 0, keys.size(2))
               .expand({queries.size(0), heads, queries.size(1), keys.size(2)});
  }
  const auto result = at::_scaled_dot_product_efficient_attention(
      queries.transpose(1, 2), for_each_head(keys), for_each_head(values), mask,
      /*compute_log_sumexp=*/true, 0, sight.is_causal, options.scale);
  // It pads the weights' last axis.
  return {std::get<0>(result).transpose(1, 2),
          std::get<1>(result).narrow(2, 0, queries.size(1)).transpose(1, 2)};
}

PartialAttention attend_fused(const Tensor& queries, const Tensor& keys, const Tensor& values,
                              const Sight& sight, const AttentionOptions& options) {
  if (queries.is_cpu()) return attend_on_cpu(queries, keys, values, sight, options);
  return queries.size(-1) % 8 == 0 ? attend_on_gpu(queries, keys, values, sight, options)
                                   : attend_unfused(queries, keys, values, sight, options);
}

}  // namespace

void PartialAttention::merge(const PartialAttention& other) {
  if (!output.defined()) {
    *this = other;
    return;
  }
  const Tensor other_weights = other.log_weights.reshape_as(log_weights);
  const Tensor share = (other_weights - log_weights).sigmoid_().unsqueeze(-1);
  output = output.to(at::kFloat).lerp_(other.output.reshape_as(output).to(at::kFloat), share);
  log_weights = log_weights.logaddexp(other_weights);
}

PartialAttention attend_to(const Tensor& queries, const Tensor& keys, const Tensor& values,
                           const Sight& sight, const AttentionOptions& options) {
  Sight own = sight;
  if (sight.mask.defined()) own.mask = sight.mask.narrow(0, 0, queries.size(1));
  if (options.cap) return attend_unfused(queries, keys, values, own, options);
  if (sight.is_causal) return attend_fused(queries, keys, values, own, options);
  // The heads that share a key head are just more queries of it, so the keys are read once.
  const int64_t group = queries.size(2) / keys.size(1);
  if (own.mask.defined()) own.mask = own.mask.unsqueeze(1).expand({-1, group, -1}).flatten(0, 1);
  const PartialAttention folded =
      attend_fused(fold_groups(queries, keys.size(1)), keys, values, own, options);
  return {unfold_groups(folded.output, queries.size(1)), unfold_groups(folded.log_weights, queries.size(1))};
}

}  // namespace patchsweep
