#include "src/model/sampler.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>

#include <random>

namespace patchsweep::model {
namespace {

// A draw first picks a block of tokens and then a token in it, which spares a running sum over the
// vocabulary.
constexpr int64_t block_size = 256;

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
Tensor waiting_times(const std::vector<double>& seeds, int64_t options, const Backend& backend) {
  std::vector<double> uniforms;
  uniforms.reserve(seeds.size() * options);
  for (const double seed : seeds) {
    std::mt19937_64 bits(static_cast<uint64_t>(seed * 0x1p53));
    for (int64_t i = 0; i < options; ++i)
      uniforms.push_back((static_cast<double>(bits() >> 12U) + 0.5) * 0x1p-52);
  }
  return backend.upload(uniforms).log_().neg_().view({-1, options});
}

}  // namespace

Tensor sample_tokens(const Backend& backend, const Tensor& logits, const std::vector<int64_t>& rows,
                     const std::vector<double>& uniforms, const Sampling& sampling) {
  const Tensor row_of_draw = backend.upload(rows);
  if (sampling.temperature == 0) {
    const auto [best, tokens] = logits.max(1);
    return tokens.masked_fill(~best.isfinite(), -1).index_select(0, row_of_draw);
  }
  const Tensor weights = backend.sampling_weights(logits, sampling);
  const Tensor sums = block_sums(weights).index_select(0, row_of_draw);
  const Tensor waits =
      sampling.is_paired ? waiting_times(uniforms, sums.size(1) + block_size, backend) : Tensor();
  const Choice block = sampling.is_paired ? Choice{.index = win_race(sums, waits.slice(1, block_size))}
                                          : choose(sums, backend.upload(uniforms).unsqueeze(1));

  const int64_t vocabulary = weights.size(1);
  const Tensor tokens = block.index * block_size + at::arange(block_size, row_of_draw.options());
  const Tensor in_block =
      weights.take(row_of_draw.unsqueeze(1) * vocabulary + tokens.clamp_max(vocabulary - 1))
          .masked_fill_(tokens >= vocabulary, 0);
  const Tensor chosen = sampling.is_paired ? win_race(in_block, waits.slice(1, 0, block_size))
                                           : choose(in_block, block.remainder).index;
  return tokens.gather(1, chosen).view(-1).masked_fill_(~sums.sum(1).isfinite(), -1);
}

}  // namespace patchsweep::model
