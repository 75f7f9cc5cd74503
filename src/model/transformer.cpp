#include "src/model/transformer.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/embedding.h>
#include <ATen/ops/stack.h>

#include <cmath>

namespace patchsweep {

Transformer::Transformer(Architecture architecture, const BlockReader& read, const at::TensorOptions& options,
                         std::unique_ptr<Kernels> kernels, Collective& group)
    : architecture_(std::move(architecture)),
      group_(group),
      shard_(shard_of(architecture_, group.rank(), group.size())),
      options_(options),
      kernels_(std::move(kernels)),
      weights_(load_weights(weight_layout(architecture_, shard_), read, options, *kernels_)) {
  if (architecture_.tied_head) weights_.head = weights_.embedding;
  if (architecture_.rope)
    frequencies_ = rope_frequencies(*architecture_.rope, architecture_.head_dim).to(device());
}

Tensor Transformer::embed(const Tensor& tokens, const Tensor& positions) const {
  const Tensor wanted = tokens - shard_.vocabulary.begin;
  const Tensor held = wanted.clamp(0, shard_.vocabulary.size - 1);
  const Tensor stream =
      summed(kernels_->look_up(weights_.embedding, held).masked_fill_((held != wanted).unsqueeze(-1), 0));
  if (architecture_.scaled_embedding) {
    // Gemma was trained with this factor rounded to the weights' type.
    const auto factor = static_cast<float>(std::sqrt(architecture_.hidden));
    stream.mul_(options_.dtype() == at::kFloat ? factor : static_cast<float>(at::BFloat16(factor)));
  }
  return architecture_.rope ? stream : stream.add_(at::embedding(weights_.positions.values, positions));
}

Rotation Transformer::rotation(const Tensor& positions) const {
  if (!architecture_.rope) return {};
  const Tensor angles = positions.to(at::kFloat).unsqueeze(-1).unsqueeze(-1) * frequencies_;
  return {angles.cos().to(options_), angles.sin().to(options_)};
}

Tensor Transformer::forward(Tensor stream, const Pass& pass) const {
  for (int stage = 0; stage < stages(); ++stage)
    stream = add_branch(stage, stream, branch(stage, stream, pass), pass);
  return stream;
}

Tensor Transformer::branch(int stage, const Tensor& stream, const Pass& pass) const {
  work_done_ += stream.size(0) * stream.size(1);
  const Weights::Branch& weights = weights_of(stage);
  const Tensor wide =
      kernels_->project(architecture_.norm_before ? norm(stream, weights.norm_before) : stream, weights.in);
  const Tensor mixed = stage % 2 == 0
                           ? attention(stage / 2, wide, pass)
                           : kernels_->activate(wide, architecture_.activation, architecture_.gated_mlp);
  return summed(kernels_->project(mixed, weights.out));
}

Tensor Transformer::add_branch(int stage, const Tensor& stream, Tensor branch, const Pass& pass) const {
  const bool is_mlp = stage % 2 == 1;
  const auto visit = [&](Site site) {
    if (pass.visit) pass.visit(stage / 2, site, branch);
  };
  visit(is_mlp ? Site::mlp : Site::attn);
  if (architecture_.norm_after) branch = norm(branch, weights_of(stage).norm_after);
  visit(is_mlp ? Site::mlp_added : Site::attn_added);
  branch.add_(stream);
  if (is_mlp) visit(Site::resid);
  return branch;
}

Tensor Transformer::attention(int layer, const Tensor& input, const Pass& pass) const {
  if (architecture_.qkv_clip) input.clamp_(-*architecture_.qkv_clip, *architecture_.qkv_clip);
  const Tensor all = input.unflatten(-1, {-1, architecture_.head_dim});
  const auto parts = all.split_with_sizes({shard_.heads.size, shard_.kv_heads.size, shard_.kv_heads.size}, 2);
  const Heads heads{parts[0], parts[1], parts[2]};
  normalize_heads(weights_.layers[layer], heads);
  if (architecture_.rope)
    kernels_->rotate(all.narrow(2, 0, shard_.heads.size + shard_.kv_heads.size), pass.rotation);
  return pass.attend(layer, heads).to(options_).flatten(2);
}

void Transformer::normalize_heads(const Weights::Layer& layer, const Heads& heads) const {
  if (architecture_.query_key_norm == QueryKeyNorm::per_head) {
    heads.queries.copy_(norm(heads.queries, layer.query_norm));
    heads.keys.copy_(norm(heads.keys, layer.key_norm));
  } else if (architecture_.query_key_norm == QueryKeyNorm::across_heads) {
    // The other heads are on other ranks, so the mean squares are summed over the group.
    const auto share = [&](const Tensor& x, double all_heads) {
      return x.to(at::kFloat).square().sum({2, 3}, /*keepdim=*/true) / (all_heads * architecture_.head_dim);
    };
    const Tensor key_share = share(heads.keys, architecture_.kv_heads) * (shard_.counts_kv_heads ? 1 : 0);
    const Tensor factors = summed(at::stack({share(heads.queries, architecture_.heads), key_share}))
                               .add_(architecture_.norm_epsilon)
                               .rsqrt_();
    heads.queries.copy_(heads.queries * factors[0] *
                        layer.query_norm.weight.values.view({-1, architecture_.head_dim}));
    heads.keys.copy_(heads.keys * factors[1] *
                     layer.key_norm.weight.values.view({-1, architecture_.head_dim}));
  }
}

Tensor Transformer::logits(const Tensor& stream) const {
  Tensor scores = kernels_->project(norm(stream, weights_.final_norm), {.weight = weights_.head});
  if (group_.size() > 1) {
    // Adding zeros is exact, so a sum gathers the ranks' parts whatever their sizes.
    scores = summed(at::constant_pad_nd(
        scores, {shard_.vocabulary.begin, architecture_.vocabulary - shard_.vocabulary.end()}));
  }
  scores = scores.to(at::kFloat);
  if (architecture_.logit_cap) soft_cap(scores, *architecture_.logit_cap);
  return scores;
}

std::vector<int64_t> Transformer::agree_on(const Tensor& tokens) const {
  const Tensor agreed = summed(tokens.to(at::kFloat) * (group_.rank() == 0 ? 1 : 0));  // ids are below 2^24
  wait_for_group();
  return to_vector<int64_t>(agreed);
}

Tensor Transformer::norm(const Tensor& x, const Weights::Affine& weights) const {
  return kernels_->normalize(x, weights, architecture_.norm, architecture_.norm_epsilon);
}

Tensor Transformer::summed(Tensor part) const {
  part = part.contiguous();
  group_.sum(part.mutable_data_ptr(), part.numel(),
             part.scalar_type() == at::kFloat ? Dtype::float32 : Dtype::bfloat16);
  return part;
}

const Weights::Branch& Transformer::weights_of(int stage) const {
  const Weights::Layer& layer = weights_.layers[stage / 2];
  return stage % 2 == 0 ? layer.attention : layer.mlp;
}

}  // namespace patchsweep
