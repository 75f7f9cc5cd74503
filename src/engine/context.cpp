#include "src/engine/context.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/zeros.h>

#include <algorithm>

namespace patchsweep {
namespace {

constexpr int64_t token_axis = 3;

// [tokens, tokens]: whether each token is barred from each other one by order or by branch.
Tensor barred_by_branch(std::span<const int64_t> positions) {
  const int64_t count = std::ssize(positions);
  const Tensor barred = at::empty({count, count}, at::kBool);
  bool* next = barred.mutable_data_ptr<bool>();
  int64_t branch_start = 0;
  for (int64_t query = 0; query < count; ++query) {
    if (query > 0 && positions[query] <= positions[query - 1]) branch_start = query;
    for (int64_t key = 0; key < count; ++key) {
      *next++ = key > query || (key < branch_start && positions[key] >= positions[branch_start]);
    }
  }
  return barred;
}

}  // namespace

void Context::append(Tensor run) { runs_.push_back(std::move(run)); }

Context Context::first(int64_t tokens) const {
  Context start;
  for (const Tensor& run : runs_) {
    if (tokens <= 0) break;
    start.append(run.slice(token_axis, 0, tokens));
    tokens -= run.size(token_axis);
  }
  return start;
}

int64_t Context::length() const {
  int64_t tokens = 0;
  for (const Tensor& run : runs_) tokens += run.size(token_axis);
  return tokens;
}

Tensor empty_run(const Transformer& model, int64_t tokens, at::IntArrayRef leading) {
  std::vector<int64_t> shape = leading.vec();
  shape.insert(shape.end(), {model.architecture().layers, 2, model.shard().kv_heads.size, tokens,
                             model.architecture().head_dim});
  return at::empty(shape, model.options());
}

View::View(const Transformer& model, Context context, std::span<const int64_t> own_positions, int64_t queries,
           int64_t rows)
    : model_(model),
      context_(std::move(context)),
      full_(make_masks(own_positions, queries, rows, 0)),
      sliding_(full_) {
  const int window = model.architecture().window;
  if (window > 0 && std::ranges::max(own_positions) >= window)
    sliding_ = make_masks(own_positions, queries, rows, window);
}

View::Masks View::make_masks(std::span<const int64_t> positions, int64_t queries, int64_t rows,
                             int64_t window) const {
  Masks masks{.shared = std::vector<Tensor>(context_.runs().size())};
  const bool has_branches = std::ranges::adjacent_find(positions, std::greater_equal()) != positions.end();
  if (window == 0 && !has_branches) return masks;

  const auto to_mask = [&](const Tensor& barred) {
    return at::zeros(barred.sizes()).masked_fill_(barred, unseen).to(model_.options());
  };
  const Tensor own = to_tensor(std::vector(positions.begin(), positions.end()), at::kCPU);
  const auto too_far = [&](const Tensor& keys) {
    return own.slice(0, -queries).unsqueeze(1) - keys >= window;
  };
  Tensor barred = window > 0 ? too_far(own) : Tensor();
  if (queries > 1) {
    const Tensor by_branch = barred_by_branch(positions).slice(0, -queries);
    barred = window > 0 ? barred | by_branch : by_branch;
  }
  masks.own = to_mask(barred);
  int64_t start = 0;
  for (size_t i = 0; i < masks.shared.size() && window > 0; ++i) {
    const int64_t end = start + context_.runs()[i].size(token_axis);
    masks.shared[i] = to_mask(too_far(at::arange(start, end))).repeat({rows, 1});
    start = end;
  }
  return masks;
}

Tensor View::attend(int layer, const Tensor& queries, const Tensor& keys, const Tensor& values) const {
  const Architecture& architecture = model_.architecture();
  const Masks& masks = architecture.slides[layer] ? sliding_ : full_;
  AttentionOptions options{.scale = architecture.attention_scale,
                           .cap = architecture.score_cap,
                           .causal = queries.size(1) > 1 && !masks.own.defined(),
                           .mask = masks.own};
  PartialAttention result = patchsweep::attend(queries, keys, values, options);

  const Tensor as_one_row = queries.flatten(0, 1).unsqueeze(0);
  options.causal = false;
  for (size_t i = 0; i < masks.shared.size(); ++i) {
    const Tensor run = context_.runs()[i][layer];
    options.mask = masks.shared[i].defined() ? masks.shared[i].narrow(0, 0, as_one_row.size(1)) : Tensor();
    const PartialAttention shared =
        patchsweep::attend(as_one_row, run.narrow(0, 0, 1), run.narrow(0, 1, 1), options);
    result.merge(
        {shared.output.reshape_as(result.output), shared.log_weights.reshape_as(result.log_weights)});
  }
  return result.output;
}

}  // namespace patchsweep
