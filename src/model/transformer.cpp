#include "src/model/transformer.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/add.h>
#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/zeros.h>

#include <cmath>

#include "src/base/rounding.h"

namespace patchsweep::model {

Transformer::Transformer(Backend& backend, const arch::WeightStore& store, Dtype dtype, Collective& group)
    : backend_(backend),
      architecture_(backend.architecture()),
      group_(group),
      weights_(load_weights(arch::weight_layout(architecture_, backend.shard()), store, dtype, backend)),
      editor_(backend) {
  if (architecture_.tied_head) weights_.head = weights_.embedding;
  if (architecture_.rope)
    rope_.emplace(*architecture_.rope, architecture_.heads_of_ropes(false).dim, backend.device());
  if (architecture_.sliding_rope)
    sliding_rope_.emplace(*architecture_.sliding_rope, architecture_.heads_of_ropes(true).dim,
                          backend.device());
  if (architecture_.scaled_embedding) {
    embedding_factor_ = static_cast<float>(std::sqrt(architecture_.hidden));
    // Gemma was trained with this factor rounded to the weights' type.
    if (dtype == Dtype::bfloat16) embedding_factor_ = at::BFloat16(embedding_factor_);
  }
}

void Transformer::forward(Batch& batch, const PassMemory& memory) const {
  batch.inputs.add_to_shape(batch.embedded_rows);
  const Pass pass{.batch = batch,
                  .memory = memory,
                  .embedding_rows = batch.inputs.add(embedding_rows(batch.tokens)),
                  .plans = plan_attention(batch),
                  .recurrence = memory.recurrent.plan(batch),
                  .built_in_edits = editor_.plan(batch)};
  group_.check_interrupt();  // a replayed pass never calls the group
  backend_.run(batch, [&] { run_layers(pass); });
}

std::pair<Rotation, Rotation> Transformer::rotations_at(const Tensor& positions) const {
  const Rotation full = rope_ ? rope_->rotation_at(positions) : Rotation();
  return {full, sliding_rope_ ? sliding_rope_->rotation_at(positions) : full};
}

void Transformer::run_layers(const Pass& pass) const {
  const Batch& batch = pass.batch;
  Tensor stream = at::empty({batch.rows(), architecture_.hidden}, backend_.floats());
  Tensor branch = at::empty({batch.rows(), architecture_.hidden}, backend_.floats());
  embed(pass, first_rows(stream, batch.embedded_rows));
  const Tensor own_inputs = architecture_.layer_input_width > 0 ? layer_inputs(pass) : Tensor();
  // Rows that join later wait in their places, which no stage touches before then.
  backend_.copy_rows(pass.memory.vectors, batch.resumed_streams, stream);
  backend_.copy_rows(pass.memory.vectors, batch.resumed_branches, branch);
  const auto [full_rotation, sliding_rotation] = rotations_at(backend_.tensor_of(batch.positions));

  // A branch is added by the kernel that normalises the next stage's input, unless a hook needs the sum
  // first.
  bool is_added = true;
  for (int stage = 0; stage < std::ssize(batch.stages); ++stage) {
    const int layer = stage / 2;
    const bool is_mlp = stage % 2 == 1;
    const Weights::Branch& weights = is_mlp ? weights_.layers[layer].mlp : weights_.layers[layer].attention;
    Tensor layer_input = is_mlp && own_inputs.defined() ? own_inputs.select(1, layer) : Tensor();
    if (stage + 1 == std::ssize(batch.stages) && batch.last_stage_rows) {
      stream = keep_rows(stream, *batch.last_stage_rows);
      branch = keep_rows(branch, *batch.last_stage_rows);
      if (layer_input.defined()) layer_input = keep_rows(layer_input.contiguous(), *batch.last_stage_rows);
    }

    if (const int64_t computed = batch.stages[stage].computed_rows; computed > 0) {
      const Tensor output = first_rows(branch, computed);
      const Tensor input = backend_.add_and_norm(first_rows(stream, computed), is_added ? Tensor() : output,
                                                 architecture_.norm_before ? &weights.norm_before : nullptr);
      const Rotation& rotation = architecture_.layer_specs[layer].slides ? sliding_rotation : full_rotation;
      compute_branch(pass, stage, first_rows(stream, computed), input, rotation, output);
    }

    if (batch.stages[stage].rows == 0) continue;
    const Tensor active_stream = first_rows(stream, batch.stages[stage].rows);
    const Tensor active_branch = first_rows(branch, batch.stages[stage].rows);
    run_hooks(pass, {stage, Point::stream_in}, active_stream);
    run_hooks(pass, {stage, Point::branch}, active_branch);
    if (architecture_.norm_after) backend_.norm_in_place(active_branch, weights.norm_after);
    run_hooks(pass, {stage, Point::added}, active_branch);
    const bool ends_layer = is_mlp && architecture_.scales_stream;
    is_added = ends_layer || batch.hooks.contains({stage, Point::stream_out}) ||
               pass.built_in_edits.contains({stage, Point::stream_out});
    if (is_added) active_stream.add_(active_branch);
    if (layer_input.defined()) layer_input = first_rows(layer_input, active_stream.size(0));
    if (ends_layer) end_layer(layer, active_stream, layer_input);
    run_hooks(pass, {stage, Point::stream_out}, active_stream);
  }
}

void Transformer::compute_branch(const Pass& pass, int stage, const Tensor& stream, const Tensor& input,
                                 const Rotation& rotation, const Tensor& into) const {
  const int layer = stage / 2;
  if (stage % 2 == 1) return feed_forward(pass, layer, stream, input, into);
  const Tensor heads = architecture_.layer_specs[layer].is_recurrent
                           ? recurrence(pass, layer, input)
                           : attention(pass, layer, input, rotation);
  backend_.linear(run_head_hooks(pass, layer, heads), weights_.layers[layer].attention.out, into);
  sum_in_rank_order(into);
}

Tensor Transformer::logits(const Tensor& stream) const {
  const Tensor input = backend_.add_and_norm(stream, {}, &weights_.final_norm);
  Tensor scores = project(input, {.weight = weights_.head}, backend_.floats());
  if (group_.size() > 1) {
    // Adding zeros is exact, so a sum gathers the ranks' parts whatever their sizes.
    const arch::Range& own = backend_.shard().vocabulary;
    scores = at::constant_pad_nd(scores, {own.begin, architecture_.vocabulary - own.end()});
    sum_over_group(scores);
  }
  if (const auto cap = architecture_.logit_cap) scores.div_(*cap).tanh_().mul_(*cap);
  return scores;
}

void Transformer::embed(const Pass& pass, const Tensor& into) const {
  if (into.size(0) == 0) return;
  InputList<int32_t> rows = pass.embedding_rows;
  rows.size = into.size(0);
  backend_.look_up(weights_.embedding, rows, into);
  sum_over_group(into);
  if (architecture_.scaled_embedding) into.mul_(embedding_factor_);
  if (architecture_.rope) return;
  InputList<int32_t> positions = pass.batch.positions;
  positions.size = into.size(0);
  const Tensor learned = at::empty(into.sizes(), backend_.floats());
  backend_.look_up(weights_.positions, positions, learned);
  into.add_(learned);
}

// A token that another rank holds is looked up as zeros.
std::vector<int32_t> Transformer::embedding_rows(const Tokens& tokens) const {
  const arch::Range& own = backend_.shard().vocabulary;
  std::vector<int32_t> rows;
  rows.reserve(tokens.size());
  for (const TokenId token : tokens)
    rows.push_back(token >= own.begin && token < own.end() ? static_cast<int32_t>(token - own.begin)
                                                           : no_row);
  return rows;
}

// Layers with the same rows, window and heads share a plan.
std::vector<std::shared_ptr<const AttentionPlan>> Transformer::plan_attention(Batch& batch) const {
  std::map<std::tuple<int64_t, int, arch::Heads>, std::shared_ptr<const AttentionPlan>> distinct;
  std::vector<std::shared_ptr<const AttentionPlan>> plans;
  for (int layer = 0; layer < architecture_.layers; ++layer) {
    const int64_t sequences = batch.stages[hook_point_of(Site::attn, layer).stage].computed_sequences;
    const int window = architecture_.window_of(layer);
    std::shared_ptr<const AttentionPlan>& plan = distinct[{sequences, window, architecture_.heads_of(layer)}];
    if (!plan && sequences > 0 && !architecture_.layer_specs[layer].is_recurrent)
      plan = backend_.plan_attention(batch, sequences, window, backend_.shard().heads[layer]);
    plans.push_back(plan);
  }
  return plans;
}

void Transformer::run_hooks(const Pass& pass, HookPoint at, const Tensor& activation) const {
  editor_.apply(pass.built_in_edits, at, activation);
  const auto found = pass.batch.hooks.find(at);
  if (found == pass.batch.hooks.end()) return;
  for (const InputList<RowEdit>& round : found->second.edits)
    backend_.edit(activation, round, pass.memory.vectors);
  backend_.copy_rows(activation, found->second.captures, pass.memory.vectors);
}

// `heads` is [rows, this rank's heads * head_dim]. They are returned as the hooks leave them.
Tensor Transformer::run_head_hooks(const Pass& pass, int layer, const Tensor& heads) const {
  const auto found = pass.batch.hooks.find(hook_point_of(Site::head, layer));
  if (found == pass.batch.hooks.end()) return heads;
  const Batch::Hooks& hooks = found->second;
  const int64_t width = architecture_.heads_of(layer).dim;
  const Tensor outputs = heads.to(at::kFloat).reshape({-1, width});
  for (const InputList<RowEdit>& round : hooks.edits)
    backend_.edit(outputs, round, pass.memory.vectors.narrow(1, 0, width));
  if (hooks.captures.size > 0) {
    // One rank has each head, and the others add zeros, so every rank's table gets them all.
    const Tensor captured = at::zeros({hooks.captures.size, architecture_.hidden}, backend_.floats());
    backend_.copy_rows(outputs, hooks.captures, captured.narrow(1, 0, width));
    sum_over_group(captured);
    backend_.copy_rows(captured, hooks.gathered, pass.memory.vectors);
  }
  return outputs.view(heads.sizes()).to(heads.scalar_type());
}

Tensor Transformer::keep_rows(const Tensor& x, const InputList<RowCopy>& kept) const {
  Tensor fewer = at::empty({kept.size, x.size(1)}, backend_.floats());
  backend_.copy_rows(x, kept, fewer);
  return fewer;
}

Tensor Transformer::project(const Tensor& x, const Weights::Affine& projection,
                            const at::TensorOptions& type) const {
  Tensor output = at::empty({x.size(0), projection.weight.outputs}, type);
  backend_.linear(x, projection, output);
  return output;
}

void Transformer::sum_over_group(const Tensor& part) const {
  group_.sum(part.mutable_data_ptr<float>(), part.numel(), backend_.stream());
}

// Each rank adds up one slice of the numbers, so no more are sent than in a ring.
void Transformer::sum_in_rank_order(const Tensor& part) const {
  Exchange* const exchange = group_.exchange();
  // Two terms have the same sum in either order.
  if (exchange == nullptr || group_.size() <= 2) return sum_over_group(part);
  const int64_t each = parts_of(part.numel(), group_.size());
  const int64_t padding = each * group_.size() - part.numel();
  const Tensor numbers = part.view(-1);
  const Tensor slices = padding == 0 ? numbers : at::constant_pad_nd(numbers, {0, padding});
  const Tensor terms = at::empty({group_.size(), each}, backend_.floats());
  exchange->all_to_all(slices.const_data_ptr<float>(), terms.mutable_data_ptr<float>(), each,
                       backend_.stream());
  Tensor own = slices.narrow(0, group_.rank() * each, each);
  at::add_out(own, terms[0], terms[1]);
  for (int rank = 2; rank < group_.size(); ++rank) own.add_(terms[rank]);
  exchange->all_gather(slices.mutable_data_ptr<float>(), each, backend_.stream());
  if (padding > 0) numbers.copy_(first_rows(slices, numbers.size(0)));
}

}  // namespace patchsweep::model
