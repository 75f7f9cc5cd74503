#include "src/engine/sampler.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>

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

}  // namespace

Tensor sample_tokens(const Tensor& logits, const Tensor& rows, const Tensor& uniforms,
                     const Sampling& sampling) {
  if (sampling.temperature == 0) {
    const auto [best, tokens] = logits.max(1);
    return tokens.masked_fill(~best.isfinite(), -1).index_select(0, rows);
  }
  const Tensor weights = logits.div_(sampling.temperature).softmax(1);
  keep_likeliest(weights, sampling);
  const Tensor sums = block_sums(weights).index_select(0, rows);
  const Choice block = choose(sums, uniforms.unsqueeze(1));

  const int64_t vocabulary = weights.size(1);
  const Tensor tokens = block.index * block_size + at::arange(block_size, rows.options());
  const Tensor in_block = weights.take(rows.unsqueeze(1) * vocabulary + tokens.clamp_max(vocabulary - 1))
                              .masked_fill_(tokens >= vocabulary, 0);
  return tokens.gather(1, choose(in_block, block.remainder).index)
      .view(-1)
      .masked_fill_(~sums.sum(1).isfinite(), -1);
}

}  // namespace patchsweep
