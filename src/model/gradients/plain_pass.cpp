#include "src/model/gradients/plain_pass.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/silu.h>
#include <ATen/ops/stack.h>
#include <torch/csrc/autograd/autograd.h>
#include <torch/csrc/autograd/custom_function.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

#include "src/model/activation.h"
#include "src/model/experts.h"
#include "src/model/recurrence/delta_rule.h"

namespace patchsweep::model {
namespace {

// x Wᵀ for a matrix that is not trained. The backend multiplies both ways, since only it knows W's layout.
struct FrozenProduct : torch::autograd::Function<FrozenProduct> {
  struct Matrix : torch::CustomClassHolder {
    Matrix(const Backend& own_backend, const Weight& own_weight) : backend(own_backend), weight(own_weight) {}

    const Backend& backend;
    Weight weight;
  };

  static Tensor forward(torch::autograd::AutogradContext* context, const Tensor& x,
                        const c10::intrusive_ptr<Matrix>& matrix) {
    context->saved_data["matrix"] = c10::IValue::make_capsule(matrix);
    return matrix->backend.product(x, matrix->weight);
  }

  static std::vector<Tensor> backward(torch::autograd::AutogradContext* context,
                                      const std::vector<Tensor>& gradients) {
    const auto matrix = c10::static_intrusive_pointer_cast<Matrix>(context->saved_data["matrix"].toCapsule());
    return {matrix->backend.backward_product(gradients[0], matrix->weight), Tensor()};
  }
};

Tensor clipped(const Tensor& x, std::optional<double> clip) { return clip ? x.clamp(-*clip, *clip) : x; }

Tensor capped(const Tensor& x, std::optional<double> cap) { return cap ? *cap * (x / *cap).tanh() : x; }

// Autograd cannot keep a tensor that inference mode has made, but it can keep a copy.
Tensor factor_of(const Weight& vector) { return vector.values.clone(); }

}  // namespace

PlainPass::PlainPass(const Transformer& transformer, BackwardRules rules)
    : transformer_(transformer),
      backend_(transformer.backend()),
      model_(backend_.architecture()),
      weights_(transformer.weights()),
      rules_(rules) {}

Tensor PlainPass::final_states(const PackedTexts& texts, const Hook& hook) const {
  const auto [full_rotation, sliding_rotation] = transformer_.rotations_at(backend_.upload(texts.positions));
  Tensor stream = embed(texts);
  const Tensor own_inputs = model_.layer_input_width > 0 ? layer_inputs(texts, stream) : Tensor();
  std::vector<Keys> keys(model_.layers);
  for (int stage = 0; stage < 2 * model_.layers; ++stage) {
    const int layer = stage / 2;
    const bool is_mlp = stage % 2 == 1;
    const Weights::Branch& weights = is_mlp ? weights_.layers[layer].mlp : weights_.layers[layer].attention;
    const Rotation& rotation = model_.layer_specs[layer].slides ? sliding_rotation : full_rotation;
    const auto hooked = [&](Point point, const Tensor& x) {
      return hook({stage, point}, with_built_in_edit({stage, point}, x));
    };

    const Tensor input = model_.norm_before ? norm(stream, weights.norm_before) : stream;
    const auto heads = [&] {
      return model_.layer_specs[layer].is_recurrent ? recurrence(input, layer, texts)
                                                    : attention(input, layer, texts, rotation, keys);
    };
    const Tensor output =
        is_mlp ? feed_forward(stream, input, layer) : linear(hooked(Point::head, heads()), weights.out);
    const Tensor branch = hooked(Point::branch, output);
    const Tensor added = hooked(Point::added, model_.norm_after ? norm(branch, weights.norm_after) : branch);
    stream = stream + added;
    stream = hooked(Point::stream_out,
                    is_mlp && model_.scales_stream ? end_layer(stream, layer, own_inputs) : stream);
  }
  return stream;
}

Tensor PlainPass::log_probabilities(const Tensor& states, const std::vector<int64_t>& rows) const {
  const Tensor input = norm(states.index_select(0, backend_.upload(rows)), weights_.final_norm);
  return capped(linear(input, {.weight = weights_.head}), model_.logit_cap).log_softmax(1);
}

Tensor PlainPass::embed(const PackedTexts& texts) const {
  const Tensor words = backend_.rows_of(weights_.embedding, texts.tokens) * transformer_.embedding_factor();
  return model_.rope ? words : words + backend_.rows_of(weights_.positions, texts.positions);
}

// [rows, layers, width]
Tensor PlainPass::layer_inputs(const PackedTexts& texts, const Tensor& words) const {
  const Weights::LayerInputs& weights = weights_.layer_inputs;
  const auto by_layer = [&](const Tensor& x) { return x.unflatten(1, {model_.layers, -1}); };
  const Tensor projected =
      norm(by_layer(linear(words, weights.projection) / std::sqrt(model_.hidden)), weights.norm);
  const Tensor own =
      by_layer(backend_.rows_of(weights.embedding, texts.tokens)) * std::sqrt(model_.layer_input_width);
  return (projected + own) / std::numbers::sqrt2;
}

Tensor PlainPass::end_layer(const Tensor& stream, int layer, const Tensor& own_inputs) const {
  const Weights::Layer& weights = weights_.layers[layer];
  if (!own_inputs.defined()) return stream * factor_of(weights.stream_scale);
  const Weights::Branch& branch = weights.input_branch;
  const Tensor active = activated(linear(stream, branch.in), model_.activation) * own_inputs.select(1, layer);
  return (stream + norm(linear(active, branch.out), branch.norm_after)) * factor_of(weights.stream_scale);
}

Tensor PlainPass::recurrence(const Tensor& x, int layer, const PackedTexts& texts) const {
  const Weights::Layer& weights = weights_.layers[layer];
  const arch::RecurrentShape shape(model_, backend_.shard().heads[layer]);
  const Tensor records = at::cat({linear(x, weights.attention.in), linear(x, weights.recurrence.rates)}, 1);
  std::vector<Tensor> outputs;
  outputs.reserve(texts.texts.size());
  for (const PackedTexts::Text& text : texts.texts) {
    const Tensor own = at::constant_pad_nd(records.index_select(0, backend_.upload(text.rows)),
                                           {0, 0, arch::convolution_taps - 1, 0});
    outputs.push_back(all_at_once(delta_inputs(own, weights.recurrence, shape)).slice(0, text.shared));
  }
  const Tensor normed = norm(at::cat(outputs), {}) * factor_of(weights.recurrence.norm);
  return normed.flatten(1) * at::silu(linear(x, weights.head_gate));
}

Tensor PlainPass::attention(const Tensor& x, int layer, const PackedTexts& texts, const Rotation& rotation,
                            std::vector<Keys>& of_layers) const {
  const Weights::Layer& weights = weights_.layers[layer];
  const arch::HeadShard& shape = backend_.shard().heads[layer];
  const std::vector<Tensor> parts =
      linear(x, weights.attention.in)
          .unflatten(1, {-1, shape.dim})
          .split_with_sizes({shape.heads.size, shape.made_kv_heads(), shape.made_kv_heads()}, 1);
  const auto normed = [&](const Tensor& heads, const Weights::Affine& own) {
    if (model_.query_key_norm == arch::QueryKeyNorm::none) return heads;
    if (model_.query_key_norm == arch::QueryKeyNorm::per_head) return norm(heads, own);
    return norm(heads.flatten(1), own).view(heads.sizes());
  };
  Tensor queries = rotated(clipped(normed(parts[0], weights.query_norm), model_.qkv_clip), rotation);
  if (rotation.query_factors.defined()) queries = queries * rotation.query_factors.unsqueeze(2);
  if (shape.makes_keys) {
    of_layers[layer] = {rotated(clipped(normed(parts[1], weights.key_norm), model_.qkv_clip), rotation),
                        clipped(model_.norms_values ? norm(parts[2], {}) : parts[2], model_.qkv_clip)};
  }
  const auto& [keys, values] = of_layers[model_.layer_specs[layer].keys_from.value_or(layer)];

  // Each text gives the outputs of the rows that it has brought, and those follow one another.
  std::vector<Tensor> outputs;
  outputs.reserve(texts.texts.size());
  for (const PackedTexts::Text& text : texts.texts) {
    const Tensor rows = backend_.upload(text.rows);
    outputs.push_back(attend(queries.slice(0, text.rows[text.shared], text.rows.back() + 1),
                             keys.index_select(0, rows), values.index_select(0, rows), layer));
  }
  return model_.gates_heads ? at::cat(outputs) * linear(x, weights.head_gate).sigmoid() : at::cat(outputs);
}

// All three are [tokens, heads, head_dim]. The queries are those of a text's last tokens.
Tensor PlainPass::attend(const Tensor& queries, const Tensor& keys, const Tensor& values, int layer) const {
  const int window = model_.window_of(layer);
  const Tensor positions = at::arange(keys.size(0), backend_.floats());
  const Tensor distances = positions.slice(0, -queries.size(0)).unsqueeze(1) - positions;
  const Tensor is_hidden = window == 0 ? distances < 0 : (distances < 0) | (distances >= window);

  // Each becomes [kv_heads, the heads that share one or else 1, tokens, head_dim].
  const auto grouped = [&](const Tensor& heads) {
    return heads.transpose(0, 1).unflatten(0, {keys.size(1), -1});
  };
  const Tensor scores = grouped(queries).matmul(grouped(keys).transpose(2, 3)) * model_.attention_scale;
  const Tensor seen =
      capped(scores, model_.score_cap).masked_fill(is_hidden, -std::numeric_limits<float>::infinity());
  const Tensor& sinks = weights_.layers[layer].sinks.values;
  const Tensor weights = softmax_beside(seen, sinks.defined() ? sinks.view({keys.size(1), -1, 1, 1}) : sinks);
  return weights.matmul(grouped(values)).flatten(0, 1).transpose(0, 1).flatten(1);
}

Tensor PlainPass::dense_mlp(const Tensor& x, const Weights::Branch& weights) const {
  return linear(gated(linear(x, weights.in)), weights.out);
}

Tensor PlainPass::feed_forward(const Tensor& stream, const Tensor& x, int layer) const {
  const Weights::Layer& weights = weights_.layers[layer];
  const arch::LayerSpec& spec = model_.layer_specs[layer];
  if (!spec.experts) return dense_mlp(x, weights.mlp);
  const bool is_apart = model_.norms_experts_apart;
  const Tensor read = is_apart ? norm(stream, weights.router_norm) / std::sqrt(model_.hidden) : x;
  Routing routing = route_plainly(linear(read, weights.router), *spec.experts);
  if (is_apart) routing.weights = routing.weights * factor_of(weights.expert_scales);
  Tensor mixed = mix_plainly(backend_, x, routing, [&](const Tensor& rows, int64_t expert) {
    return dense_mlp(rows,
                     {.in = of_expert(weights.mlp.in, expert), .out = of_expert(weights.mlp.out, expert)});
  });
  if (spec.shared_width == 0) return mixed;
  const Weights::Branch& shared = weights.shared_mlp;
  if (!is_apart) return mixed + dense_mlp(x, shared) * linear(x, weights.shared_gate).sigmoid();
  return norm(mixed, weights.experts_norm) +
         norm(dense_mlp(norm(stream, shared.norm_before), shared), shared.norm_after);
}

Tensor PlainPass::gated(const Tensor& wide) const {
  const auto [gate, up] = split_gate(wide, model_);
  if (rules_ == BackwardRules::gradient)
    return model_.gated_mlp ? activated(gate, model_.activation) * up : activated(gate, model_.activation);

  // The values are the same, but the gradient meets only a factor. At 0 that factor's limit is a half.
  const Tensor fixed = gate.detach();
  Tensor active = gate * (activated(fixed, model_.activation) / fixed).masked_fill(fixed == 0, 0.5);
  if (!model_.gated_mlp) return active;
  const Tensor product = active * up;
  return (product + product.detach()) / 2;
}

Tensor PlainPass::norm(const Tensor& x, const Weights::Affine& weights) const {
  const bool is_rms =
      model_.norm == arch::NormKind::rms || model_.norm == arch::NormKind::rms_one_plus_weight;
  const Tensor centred = is_rms ? x : x - x.mean(-1, /*keepdim=*/true);
  const Tensor measured = rules_ == BackwardRules::relp ? centred.detach() : centred;
  Tensor y = centred * ((measured * measured).mean(-1, /*keepdim=*/true) + model_.norm_epsilon).rsqrt();
  // The sum is a new tensor even where it adds 0. Autograd could not keep one that inference mode has made.
  const float offset = model_.norm == arch::NormKind::rms_one_plus_weight ? 1 : 0;
  if (weights.weight.values.defined()) y = y * (weights.weight.values + offset);
  return weights.bias.values.defined() ? y + weights.bias.values : y;
}

Tensor PlainPass::linear(const Tensor& x, const Weights::Affine& projection) const {
  const Tensor y =
      FrozenProduct::apply(x, c10::make_intrusive<FrozenProduct::Matrix>(backend_, projection.weight));
  return projection.bias.values.defined() ? y + projection.bias.values : y;
}

Tensor PlainPass::with_built_in_edit(HookPoint at, const Tensor& x) const {
  if (!model_.edit) return x;
  const arch::BuiltInEdit& edit = *model_.edit;
  const auto layer = std::ranges::find(edit.layers, at.stage / 2);
  if (layer == edit.layers.end() || hook_point_of(edit.site, *layer) != at) return x;
  const auto of_layer = [&](const std::vector<float>& numbers) {
    const int64_t each = std::ssize(numbers) / std::ssize(edit.layers);
    const auto first = numbers.begin() + each * (layer - edit.layers.begin());
    return backend_.upload(std::vector(first, first + each)).view({edit.directions_per_layer, -1});
  };
  const Tensor readings = x.mm(of_layer(edit.readers).t()) - of_layer(edit.values).t();
  return x - edit.scale * readings.mm(of_layer(edit.directions));
}

void AnswerRows::add(PackedTexts& texts, const Tokens& prompt, const Tokens& answer) {
  for (const int64_t row : texts.add(prompt, answer)) {
    places_.push_back(std::ranges::find(rows_, row) - rows_.begin());
    if (places_.back() == std::ssize(rows_)) rows_.push_back(row);
  }
  tokens_.insert(tokens_.end(), answer.begin(), answer.end());
  lengths_.push_back(std::ssize(answer));
}

Tensor AnswerRows::log_probabilities(const PlainPass& pass, const Tensor& states) const {
  const Tensor table = pass.log_probabilities(states, rows_);
  const Tensor wanted = pass.backend().upload(places_) * table.size(1) + pass.backend().upload(tokens_);
  std::vector<Tensor> sums = table.view(-1).index_select(0, wanted).split_with_sizes(lengths_);
  for (Tensor& tokens : sums) tokens = tokens.sum();
  return at::stack(sums);
}

std::vector<Tensor> gradients_of(const Tensor& number, const std::vector<Tensor>& inputs) {
  // On a GPU too, the backward pass stays on this thread, which has the device and its stream.
  c10::AutogradState::get_tls_state().set_multithreading_enabled(false);
  return torch::autograd::grad({number}, inputs);
}

}  // namespace patchsweep::model
