#include "src/engine/sampler.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>

#include <random>

namespace patchsweep {
namespace {

// A draw first picks a block of tokens and then a token in it, which spares a running sum over the
// vocabulary.
constexpr int64_t block_size = 256;

// The smallest weight that top-p keeps in each row: [rows, 1]. `needed` is the mass to reach. Sorting is
// slow, so it looks at few candidates, and at more only in rows where those fall short.
Tensor nucleus_floor(const Tensor& weights, const Tensor& needed, int64_t candidates) {
  candidates = std::min(candidates, weights.size(1));
  const Tensor top = std::get<0>(weights.topk(candidates));
  const Tensor falling_short = (top.cumsum(1, at::kDouble) < needed).sum(1, /*keepdim=*/true);
  Tensor floor = top.gather(1, falling_short.clamp_max(candidates - 1));
  if (candidates == weights.size(1)) return floor;
  const Tensor open = (falling_short.view(-1) == candidates).nonzero().view(-1);
  if (open.numel() == 0) return floor;
  return floor.index_copy_(
      0, open, nucleus_floor(weights.index_select(0, open), needed.index_select(0, open), 16 * candidates));
}

void keep_likeliest(const Tensor& weights, const Sampling& sampling) {
  if (sampling.top_k > 0 && sampling.top_k < weights.size(1)) {
    weights.masked_fill_(weights < std::get<0>(weights.topk(sampling.top_k)).slice(1, -1), 0);
  }
  if (sampling.top_p < 1) {
    const Tensor needed = weights.sum(1, /*keepdim=*/true).to(at::kDouble) * sampling.top_p;
    weights.masked_fill_(weights < nucleus_floor(weights, needed, block_size), 0);
  }
}

Tensor block_sums(const Tensor& weights) {
  const int64_t whole_blocks = weights.size(1) / block_size;
  const Tensor sums =
      weights.narrow(1, 0, whole_blocks * block_size).unflatten(1, {whole_blocks, block_size}).sum(2);
  return at::cat({sums, weights.slice(1, whole_blocks * block_size).sum(1, /*keepdim=*/true)}, 1);
}

struct Choice {
  Tensor index;      // [draws, 1]; its weight is never zero
  Tensor remainder;  // [draws, 1]: how far into that weight the draw fell, which is uniform again
};

// weights: [draws, options]. fractions: [draws, 1].
Choice choose(const Tensor& weights, const Tensor& fractions) {
  const Tensor running = weights.cumsum(1, at::kDouble);
  const Tensor point = fractions.clamp(0, 1 - 0x1p-50) * running.slice(1, -1);
  const Tensor index = (running <= point).sum(1, /*keepdim=*/true).clamp_max_(weights.size(1) - 1);
  return {index, 1 - (running.gather(1, index) - point) / weights.gather(1, index)};
}

// Inverting a running sum would part two like distributions often, since a change in one weight moves all
// later tokens' places. In a race, each option has a waiting time of its own and the first to arrive wins, so
// two arms part about as often as their distributions differ.
Tensor win_race(const Tensor& weights, const Tensor& waits) {
  return (weights / waits).argmax(1, /*keepdim=*/true);
}

// [draws, options], exponentially distributed.
Tensor waiting_times(const std::vector<double>& seeds, int64_t options, at::Device device) {
  std::vector<double> uniforms;
  uniforms.reserve(seeds.size() * options);
  for (const double seed : seeds) {
    std::mt19937_64 bits(static_cast<uint64_t>(seed * 0x1p53));
    for (int64_t i = 0; i < options; ++i)
      uniforms.push_back((static_cast<double>(bits() >> 12U) + 0.5) * 0x1p-52);
  }
  return to_tensor(uniforms, device).log_().neg_().view({-1, options});
}

}  // namespace

Tensor sample_tokens(const Kernels& kernels, const Tensor& logits, const std::vector<int64_t>& rows,
                     const std::vector<double>& uniforms, const Sampling& sampling) {
  const Tensor row_of_draw = to_tensor(rows, logits.device());
  if (sampling.temperature == 0) {
    const auto [best, tokens] = logits.max(1);
    return tokens.masked_fill(~best.isfinite(), -1).index_select(0, row_of_draw);
  }
  const Tensor weights = kernels.weigh(logits, sampling.temperature);
  keep_likeliest(weights, sampling);
  const Tensor sums = block_sums(weights).index_select(0, row_of_draw);
  const Tensor waits =
      sampling.is_paired ? waiting_times(uniforms, sums.size(1) + block_size, logits.device()) : Tensor();
  const Choice block = sampling.is_paired ? Choice{.index = win_race(sums, waits.slice(1, block_size))}
                                          : choose(sums, to_tensor(uniforms, logits.device()).unsqueeze(1));

  const int64_t vocabulary = weights.size(1);
  const Tensor tokens = block.index * block_size + at::arange(block_size, row_of_draw.options());
  const Tensor in_block =
      weights.take(row_of_draw.unsqueeze(1) * vocabulary + tokens.clamp_max(vocabulary - 1))
          .masked_fill_(tokens >= vocabulary, 0);
  const Tensor chosen = sampling.is_paired ? win_race(in_block, waits.slice(1, 0, block_size))
                                           : choose(in_block, block.remainder).index;
  return tokens.gather(1, chosen).view(-1).masked_fill_(~sums.sum(1).isfinite(), -1);
}

}  // namespace patchsweep
