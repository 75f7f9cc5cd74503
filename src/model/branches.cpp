// The branches of a layer, each from its normed input to this rank's share of its output.

#include <ATen/TensorOperators.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/empty.h>

#include <cmath>
#include <numbers>

#include "src/model/transformer.h"

namespace patchsweep::model {

Tensor Transformer::attention(const Pass& pass, int layer, const Tensor& input,
                              const Rotation& rotation) const {
  const Weights::Layer& weights = weights_.layers[layer];
  const arch::HeadShard& heads = backend_.shard().heads[layer];
  const Tensor qkv = project(input, weights.attention.in, backend_.floats());
  if (rotation.query_factors.defined())
    qkv.narrow(1, 0, heads.width()).mul_(first_rows(rotation.query_factors, qkv.size(0)));
  Tensor mean_squares;
  if (architecture_.query_key_norm == arch::QueryKeyNorm::across_heads) {
    // The other heads are on other ranks, so each rank gives its share of the means.
    const float query_factor = 1 / static_cast<float>(architecture_.heads * architecture_.head_dim);
    const float key_factor = 1 / static_cast<float>(architecture_.kv_heads * architecture_.head_dim);
    mean_squares = backend_.square_sums(qkv, heads, query_factor, heads.counts_kv_heads ? key_factor : 0);
    sum_in_rank_order(mean_squares);
  }
  Tensor outputs = backend_.attend({.qkv = qkv,
                                    .heads = heads,
                                    .mean_squares = mean_squares,
                                    .weights = weights,
                                    .rotation = rotation,
                                    .slots = pass.batch.slots,
                                    .pool = pass.memory.keys.of_layer(layer),
                                    .plan = *pass.plans[layer]});
  if (architecture_.gates_heads) backend_.gate(outputs, project(input, weights.head_gate, backend_.floats()));
  return outputs;
}

Tensor Transformer::recurrence(const Pass& pass, int layer, const Tensor& input) const {
  const Weights::Layer& weights = weights_.layers[layer];
  RecurrentPlan plan = pass.recurrence;
  plan.runs.size = pass.batch.stages[hook_point_of(Site::attn, layer).stage].computed_sequences;
  return backend_.recur({.qkv = project(input, weights.attention.in, backend_.operands()),
                         .rates = project(input, weights.recurrence.rates, backend_.operands()),
                         .gates = project(input, weights.head_gate, backend_.floats()),
                         .shape = {architecture_, backend_.shard().heads[layer]},
                         .weights = weights.recurrence,
                         .memory = pass.memory.recurrent.of_layer(layer),
                         .plan = plan});
}

void Transformer::dense_mlp(const Tensor& input, const Weights::Branch& weights, const Tensor& into) const {
  backend_.linear(backend_.activate(project(input, weights.in, backend_.operands())), weights.out, into);
}

Routing Transformer::route(const Pass& pass, int layer, const Tensor& stream, const Tensor& input) const {
  const Weights::Layer& weights = weights_.layers[layer];
  const arch::Experts& experts = architecture_.layer_specs[layer].experts.value();
  const bool has_own_norm = architecture_.norms_experts_apart;
  const Tensor read = has_own_norm ? backend_.add_and_norm(stream, {}, &weights.router_norm) : input;
  const Tensor scores = project(read, weights.router, backend_.floats());
  if (has_own_norm) scores.mul_(1 / std::sqrt(architecture_.hidden));
  // Each rank has a part of every expert, so all must choose alike, even on devices that round differently.
  if (group_.rank() > 0) scores.zero_();
  sum_over_group(scores);
  Routing routing = backend_.route(scores, experts);
  const auto hooks = pass.batch.hooks.find(hook_point_of(Site::router, layer));
  if (hooks != pass.batch.hooks.end())
    backend_.copy_rows(routing.weights, hooks->second.captures,
                       pass.memory.vectors.narrow(1, 0, experts.count));
  if (has_own_norm) routing.weights.mul_(weights.expert_scales.values);
  return routing;
}

// Unlike the others, it gives the whole output, summed over the group.
void Transformer::feed_forward(const Pass& pass, int layer, const Tensor& stream, const Tensor& input,
                               const Tensor& into) const {
  const Weights::Layer& weights = weights_.layers[layer];
  const arch::LayerSpec& spec = architecture_.layer_specs[layer];
  if (spec.experts) {
    backend_.mix_experts(input, route(pass, layer, stream, input), weights.mlp, into);
  } else {
    dense_mlp(input, weights.mlp, into);
  }
  if (spec.shared_width == 0) return sum_in_rank_order(into);

  const Tensor shared = at::empty(into.sizes(), backend_.floats());
  if (!architecture_.norms_experts_apart) {
    dense_mlp(input, weights.shared_mlp, shared);
    backend_.gate(shared, project(input, weights.shared_gate, backend_.floats()));
    return sum_in_rank_order(into.add_(shared));
  }
  dense_mlp(backend_.add_and_norm(stream, {}, &weights.shared_mlp.norm_before), weights.shared_mlp, shared);
  sum_in_rank_order(shared);
  sum_in_rank_order(into);
  backend_.norm_in_place(shared, weights.shared_mlp.norm_after);
  backend_.norm_in_place(into, weights.experts_norm);
  into.add_(shared);
}

// [rows, layers, width]. They follow from the tokens alone, so rows that join late have them too.
Tensor Transformer::layer_inputs(const Pass& pass) const {
  const Weights::LayerInputs& weights = weights_.layer_inputs;
  const int64_t rows = pass.batch.rows();
  const int64_t width = architecture_.layer_input_width;
  const Tensor words = at::empty({rows, architecture_.hidden}, backend_.floats());
  embed(pass, words);
  const Tensor projected = project(words.to(backend_.operands()), weights.projection, backend_.floats());
  projected.mul_(1 / std::sqrt(architecture_.hidden));
  backend_.norm_in_place(projected.view({-1, width}), weights.norm);
  const Tensor own = at::empty(projected.sizes(), backend_.floats());
  backend_.look_up(weights.embedding, pass.embedding_rows, own);
  sum_over_group(own);
  return projected.add_(own.mul_(std::sqrt(width))).mul_(1 / std::numbers::sqrt2).view({rows, -1, width});
}

// Every rank does all of this, since it is small.
void Transformer::end_layer(int layer, const Tensor& stream, const Tensor& layer_input) const {
  const Weights::Layer& weights = weights_.layers[layer];
  if (layer_input.defined()) {
    const Tensor gate = project(stream.to(backend_.operands()), weights.input_branch.in, backend_.operands());
    const Tensor active = backend_.activate(at::cat({gate, layer_input.to(backend_.operands())}, 1));
    const Tensor added = project(active, weights.input_branch.out, backend_.floats());
    backend_.norm_in_place(added, weights.input_branch.norm_after);
    stream.add_(added);
  }
  stream.mul_(weights.stream_scale.values);
}

}  // namespace patchsweep::model
