#include "src/model/backends/reference/reference_backend.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/layer_norm.h>
#include <ATen/ops/silu.h>
#include <ATen/ops/zeros.h>

#include <limits>

#include "src/model/activation.h"
#include "src/model/experts.h"
#include "src/model/recurrence/delta_rule.h"
#include "src/model/rope.h"

namespace patchsweep::model {

namespace {

// Larger temporary tensors are made piece by piece.
constexpr int64_t numbers_at_once = 1 << 22;

struct SequencePlan final : AttentionPlan {
  std::span<const Sequence> sequences;
  int window = 0;
};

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

}  // namespace

std::unique_ptr<Backend> make_reference_backend(BackendSetting setting) {
  return std::make_unique<ReferenceBackend>(std::move(setting));
}

std::unique_ptr<AttentionPlan> ReferenceBackend::plan_attention(Batch& batch, int64_t sequences, int window,
                                                                const arch::HeadShard&) const {
  auto plan = std::make_unique<SequencePlan>();
  plan->sequences = std::span(batch.sequences).first(sequences);
  plan->window = window;
  return plan;
}

Tensor ReferenceBackend::tensor_of(const InputList<int32_t>& list) const {
  const std::span<const int32_t> numbers = list.on_host();
  return upload(std::vector(numbers.begin(), numbers.end()));
}

void ReferenceBackend::look_up(const Weight& matrix, const InputList<int32_t>& rows,
                               const Tensor& into) const {
  const Tensor wanted = tensor_of(rows);
  into.copy_(matrix.values.index_select(0, wanted.clamp_min(0)));
  into.masked_fill_((wanted == no_row).unsqueeze(1), 0);
}

void ReferenceBackend::linear(const Tensor& x, const Weights::Affine& projection, const Tensor& into) const {
  const Tensor exact = x.to(at::kFloat);
  const Tensor& whole = projection.weight.values;
  const int64_t step = std::max<int64_t>(1, numbers_at_once / x.size(1));
  for (int64_t first = 0; first < projection.weight.outputs; first += step) {
    const Tensor matrix = whole.slice(0, first, first + step).to(at::kFloat);
    const Tensor part = exact.mm(matrix.t());
    if (projection.bias.values.defined()) part.add_(projection.bias.values.slice(0, first, first + step));
    into.slice(1, first, first + step).copy_(part);
  }
}

bool ReferenceBackend::has_rms_norm() const {
  return architecture().norm == arch::NormKind::rms ||
         architecture().norm == arch::NormKind::rms_one_plus_weight;
}

Tensor ReferenceBackend::normalized(const Tensor& x, const Weights::Affine& norm) const {
  const double epsilon = architecture().norm_epsilon;
  if (!has_rms_norm()) return at::layer_norm(x, {x.size(-1)}, norm.weight.values, norm.bias.values, epsilon);
  return of_unit_size(x) * (norm.weight.values + norm_weight_offset());
}

// An RMS norm with no weight.
Tensor ReferenceBackend::of_unit_size(const Tensor& x) const {
  const Tensor mean_squares = (x * x).sum(-1, /*keepdim=*/true) / x.size(-1);
  return x * (mean_squares + architecture().norm_epsilon).rsqrt();
}

Tensor ReferenceBackend::add_and_norm(const Tensor& stream, const Tensor& branch,
                                      const Weights::Affine* norm) const {
  if (branch.defined()) stream.add_(branch);
  return (norm == nullptr ? stream : normalized(stream, *norm)).to(operands());
}

void ReferenceBackend::norm_in_place(const Tensor& x, const Weights::Affine& norm) const {
  x.copy_(normalized(x, norm));
}

Tensor ReferenceBackend::activate(const Tensor& wide) const {
  const auto [gate, up] = split_gate(wide.to(at::kFloat), architecture());
  const Tensor active = activated(gate, architecture().activation);
  return (up.defined() ? active * up : active).to(operands());
}

Routing ReferenceBackend::route(const Tensor& scores, const arch::Experts& experts) const {
  return route_plainly(scores, experts);
}

Tensor ReferenceBackend::run_expert(const Tensor& rows, const Weights::Branch& experts,
                                    int64_t expert) const {
  const Tensor wide = at::empty({rows.size(0), experts.in.weight.outputs}, operands());
  linear(rows, of_expert(experts.in, expert), wide);
  Tensor output = at::empty(rows.sizes(), floats());
  linear(activate(wide), of_expert(experts.out, expert), output);
  return output;
}

void ReferenceBackend::mix_experts(const Tensor& x, const Routing& routing, const Weights::Branch& experts,
                                   const Tensor& into) const {
  const auto run = [&](const Tensor& rows, int64_t expert) { return run_expert(rows, experts, expert); };
  into.copy_(mix_plainly(*this, x, routing, run));
}

Tensor ReferenceBackend::square_sums(const Tensor& qkv, const arch::HeadShard& heads, float query_factor,
                                     float key_factor) const {
  const Tensor squares = qkv * qkv;
  const int64_t query_width = heads.width();
  const int64_t key_width = heads.kv_heads.size * heads.dim;
  const Tensor of_queries = squares.narrow(1, 0, query_width).sum(1, /*keepdim=*/true);
  const Tensor of_keys = squares.narrow(1, query_width, key_width).sum(1, /*keepdim=*/true);
  return at::cat({of_queries * query_factor, of_keys * key_factor}, 1);
}

Tensor ReferenceBackend::normalized_heads(const Tensor& heads, const Weights::Affine& norm,
                                          const Tensor& mean_squares, int64_t column) const {
  switch (architecture().query_key_norm) {
    case arch::QueryKeyNorm::none: return heads;
    case arch::QueryKeyNorm::per_head: return normalized(heads, norm);
    case arch::QueryKeyNorm::across_heads: break;
  }
  const Tensor factors = (mean_squares.select(1, column) + architecture().norm_epsilon).rsqrt();
  return heads * factors.view({-1, 1, 1}) * norm.weight.values.view({heads.size(1), -1});
}

Tensor ReferenceBackend::attend(const AttentionInputs& inputs) const {
  const int64_t rows = inputs.qkv.size(0);
  const auto clipped = [clip = architecture().qkv_clip](const Tensor& x) {
    return clip ? x.clamp(-*clip, *clip) : x;
  };
  const arch::HeadShard& heads = inputs.heads;
  const std::vector<Tensor> parts =
      inputs.qkv.view({rows, -1, heads.dim})
          .split_with_sizes({heads.heads.size, heads.made_kv_heads(), heads.made_kv_heads()}, 1);
  const Tensor queries =
      rotated(clipped(normalized_heads(parts[0], inputs.weights.query_norm, inputs.mean_squares, 0)),
              inputs.rotation);
  if (heads.makes_keys) {
    const Tensor keys =
        rotated(clipped(normalized_heads(parts[1], inputs.weights.key_norm, inputs.mean_squares, 1)),
                inputs.rotation);
    const Tensor values = clipped(architecture().norms_values ? of_unit_size(parts[2]) : parts[2]);
    const Tensor slots = first_rows(tensor_of(inputs.slots), rows).to(at::kLong);
    inputs.pool.keys.index_copy_(1, slots, keys.transpose(0, 1).to(operands()));
    inputs.pool.values.index_copy_(1, slots, values.transpose(0, 1).to(operands()));
  }

  const auto& plan = static_cast<const SequencePlan&>(inputs.plan);
  const Tensor rounded_queries = queries.to(operands()).to(at::kFloat);
  std::vector<Tensor> outputs;
  int64_t row = 0;
  for (const Sequence& sequence : plan.sequences) {
    outputs.push_back(
        attend_one(rounded_queries.narrow(0, row, sequence.size()), sequence, plan.window, inputs));
    row += sequence.size();
  }
  return at::cat(outputs).flatten(1).to(operands());
}

// Gathers all the keys of the sequence's text, and masks those that a query may not see. The queries and the
// result are [tokens, heads, head_dim].
Tensor ReferenceBackend::attend_one(const Tensor& queries, const Sequence& sequence, int window,
                                    const AttentionInputs& inputs) const {
  const LayerKv& pool = inputs.pool;
  std::vector<KvSpan> spans = sequence.prefix;
  spans.push_back({sequence.own.slot, sequence.own.length + sequence.size()});
  std::vector<int64_t> slots;
  for (const KvSpan& span : spans) {
    for (int32_t i = 0; i < span.length; ++i) slots.push_back(span.slot + i);
  }
  const Tensor gathered = upload(slots);
  const Tensor keys = pool.keys.index_select(1, gathered).to(at::kFloat);
  const Tensor values = pool.values.index_select(1, gathered).to(at::kFloat);
  const Tensor positions = at::arange(std::ssize(slots), gathered.options());

  std::vector<Tensor> outputs;
  const int64_t step = std::max<int64_t>(1, numbers_at_once / (queries.size(1) * std::ssize(slots)));
  for (int64_t first = 0; first < sequence.size(); first += step) {
    const int64_t count = std::min(step, sequence.size() - first);
    // [kv_heads, count * group, head_dim]
    const Tensor grouped =
        queries.narrow(0, first, count).unflatten(1, {keys.size(0), -1}).transpose(0, 1).flatten(1, 2);
    const Tensor scores = grouped.bmm(keys.transpose(1, 2)) * architecture().attention_scale;
    if (const auto cap = architecture().score_cap) scores.div_(*cap).tanh_().mul_(*cap);
    const Tensor distances =
        positions.narrow(0, sequence.first_position() + first, count).unsqueeze(1) - positions;
    const Tensor is_hidden = window == 0 ? distances < 0 : (distances < 0) | (distances >= window);
    scores.unflatten(1, {count, -1})
        .masked_fill_(is_hidden.unsqueeze(1), -std::numeric_limits<float>::infinity());
    const Tensor& sinks = inputs.weights.sinks.values;
    const Tensor weights = softmax_beside(scores.unflatten(1, {count, -1}),
                                          sinks.defined() ? sinks.view({keys.size(0), 1, -1, 1}) : sinks);
    outputs.push_back(
        weights.flatten(1, 2).bmm(values).unflatten(1, {count, -1}).transpose(0, 1).flatten(1, 2));
  }
  return at::cat(outputs);
}

// Gives the outputs of the run's rows, as [rows, heads, dim], if it has any tokens.
Tensor ReferenceBackend::take_run(const RecurrentRun& run, const RecurrentInputs& inputs) const {
  const arch::RecurrentShape& shape = inputs.shape;
  const Tensor state = at::zeros({shape.heads, shape.key_dim, shape.dim}, floats());
  const auto kept = [&](int32_t index) {
    return inputs.memory.states[index].narrow(0, 0, state.numel()).view(state.sizes());
  };
  if (run.from_state != no_row) state.copy_(kept(run.from_state));
  Tensor outputs;
  if (const int64_t tokens = run.replayed + run.rows; tokens > 0) {
    constexpr int64_t reach = arch::convolution_taps - 1;
    const auto listed = inputs.plan.records.on_host().subspan(run.first_record - reach, reach + tokens);
    const Tensor places = upload(std::vector(listed.begin(), listed.end()));
    const Tensor records = inputs.memory.records.index_select(0, places.clamp_min(0)).to(at::kFloat);
    records.masked_fill_((places == no_row).unsqueeze(1), 0);
    outputs = step_by_step(delta_inputs(records, inputs.weights, shape), state).slice(0, run.replayed);
  }
  if (run.to_state != no_row) kept(run.to_state).copy_(state);
  return outputs;
}

Tensor ReferenceBackend::recur(const RecurrentInputs& inputs) const {
  const Tensor own_records = first_rows(tensor_of(inputs.plan.row_records), inputs.qkv.size(0)).to(at::kLong);
  inputs.memory.records.index_copy_(0, own_records, at::cat({inputs.qkv, inputs.rates}, 1));
  for (const RecurrentRun& run : inputs.plan.preparations.on_host()) {
    if (run.to_state != no_row) take_run(run, inputs);
  }
  std::vector<Tensor> outputs;
  for (const RecurrentRun& run : inputs.plan.runs.on_host()) outputs.push_back(take_run(run, inputs));
  const Tensor normed = of_unit_size(at::cat(outputs)) * inputs.weights.norm.values;
  return (normed.flatten(1) * at::silu(inputs.gates)).to(operands());
}

void ReferenceBackend::gate(const Tensor& x, const Tensor& gates) const {
  x.copy_(x.to(at::kFloat) * gates.sigmoid());
}

void ReferenceBackend::edit(const Tensor& x, const InputList<RowEdit>& edits, const Tensor& vectors) const {
  for (const auto& [row, vector, keep, gain, pull, reader] : edits.on_host()) {
    if (row == no_row) continue;
    const Tensor own = x[row];
    const Tensor changed = keep == 0 ? own.new_zeros(own.sizes()) : own * keep;
    if (gain != 0) changed.add_(vectors[vector] * gain);
    if (pull != 0) changed.add_(vectors[vector] * ((own * vectors[reader]).sum() * pull));
    own.copy_(changed);
  }
}

void ReferenceBackend::copy_rows(const Tensor& from, const InputList<RowCopy>& copies,
                                 const Tensor& to) const {
  std::vector<int64_t> sources;
  std::vector<int64_t> targets;
  for (const RowCopy& copy : copies.on_host()) {
    if (copy.from == no_row) continue;
    sources.push_back(copy.from);
    targets.push_back(copy.to);
  }
  if (!sources.empty()) to.index_copy_(0, upload(targets), from.index_select(0, upload(sources)));
}

// Each piece is read whole before it is written. A span only overlaps itself when it moves down, so no piece
// overwrites what a later one reads.
void ReferenceBackend::move_keys(const Tensor& pool, std::span<const KvMove> moves) const {
  std::vector<int64_t> sources;
  std::vector<int64_t> targets;
  for (const KvMove& move : moves) {
    for (int32_t i = 0; i < move.from.length; ++i) {
      sources.push_back(move.from.slot + i);
      targets.push_back(move.to + i);
    }
  }
  const Tensor from = upload(sources);
  const Tensor to = upload(targets);
  const int64_t step = std::max<int64_t>(1, 8 * numbers_at_once / (pool.size(0) * pool.size(2)));
  for (int64_t first = 0; first < from.size(0); first += step)
    pool.index_copy_(1, to.slice(0, first, first + step),
                     pool.index_select(1, from.slice(0, first, first + step)));
}

Tensor ReferenceBackend::sampling_weights(const Tensor& logits, const Sampling& sampling) const {
  Tensor weights = logits.div_(sampling.temperature).softmax(1);
  keep_likeliest(weights, sampling);
  return weights;
}

void ReferenceBackend::keep_likeliest(const Tensor& weights, const Sampling& sampling) {
  constexpr int64_t first_candidates = 256;
  if (sampling.top_k > 0 && sampling.top_k < weights.size(1))
    weights.masked_fill_(weights < std::get<0>(weights.topk(sampling.top_k)).slice(1, -1), 0);
  if (sampling.top_p < 1) {
    const Tensor needed = weights.sum(1, /*keepdim=*/true).to(at::kDouble) * sampling.top_p;
    weights.masked_fill_(weights < nucleus_floor(weights, needed, first_candidates), 0);
  }
}

}  // namespace patchsweep::model
