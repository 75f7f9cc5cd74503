#include "src/engine/context.h"

#include <ATen/ops/empty.h>

#include <algorithm>

namespace patchsweep {

Context Context::first(int64_t tokens) const {
  Context start;
  for (const Run& run : runs_) {
    if (tokens <= 0) break;
    start.append({run.keys_and_values.slice(3, 0, tokens), run.name});
    tokens -= run.length();
  }
  return start;
}

int64_t Context::length() const {
  int64_t tokens = 0;
  for (const Run& run : runs_) tokens += run.length();
  return tokens;
}

Tensor empty_run(const Transformer& model, int64_t tokens, at::IntArrayRef leading) {
  std::vector<int64_t> shape = leading.vec();
  shape.insert(shape.end(), {model.architecture().layers, 2, model.shard().kv_heads.size, tokens,
                             model.architecture().head_dim});
  return at::empty(shape, model.options());
}

void attend_to_run(const Transformer& model, PartialAttention& sum, const Tensor& queries, const Tensor& run,
                   int layer, const Sight& sight) {
  const Tensor both = run[layer];
  model.kernels().attend(sum, queries.flatten(0, 1).unsqueeze(0), both.narrow(0, 0, 1), both.narrow(0, 1, 1),
                         sight, model.attention_options());
}

View::View(const Transformer& model, Context context, std::span<const int64_t> own_positions, int64_t rows)
    : model_(model),
      context_(std::move(context)),
      full_(make_sights(own_positions, rows, std::nullopt)),
      sliding_(full_) {
  const int window = model.architecture().window;
  if (window > 0 && std::ranges::max(own_positions) >= window)
    sliding_ = make_sights(own_positions, rows, window);
}

View::Sights View::make_sights(std::span<const int64_t> positions, int64_t rows,
                               std::optional<int64_t> window) const {
  Sights sights{.own = {{.is_causal = true}}, .shared = std::vector<Sight>(context_.runs().size())};
  const bool has_branches = std::ranges::adjacent_find(positions, std::greater_equal()) != positions.end();
  if (!window && !has_branches) return sights;

  // The keys from `begin` to `end`, which stand at the positions from `start` on, as far as the window
  // reaches.
  const auto add_range = [&](std::vector<int64_t>& ranges, int64_t position, int64_t begin, int64_t end,
                             int64_t start) {
    ranges.push_back(begin + (window ? std::max<int64_t>(0, position - *window + 1 - start) : 0));
    ranges.push_back(end);
  };
  const auto sight_of = [&](const std::vector<int64_t>& ranges, int64_t keys) {
    return model_.kernels().sight(to_tensor(ranges, model_.device()).view({-1, 2}), keys, model_.options());
  };
  std::vector<int64_t> line;
  std::vector<int64_t> trunk;
  for (int64_t token = 0, branch = 0; token < std::ssize(positions); ++token) {
    if (token > 0 && positions[token] <= positions[token - 1]) branch = token;
    add_range(line, positions[token], branch, token + 1, positions[branch]);
    add_range(trunk, positions[token], 0, positions[branch] - positions[0], positions[0]);
  }
  sights.own = {sight_of(line, std::ssize(positions))};
  if (has_branches) sights.own.push_back(sight_of(trunk, std::ssize(positions)));
  int64_t start = 0;
  for (size_t i = 0; i < sights.shared.size() && window; ++i) {
    const int64_t length = context_.runs()[i].length();
    std::vector<int64_t> ranges;
    for (int64_t row = 0; row < rows; ++row) {
      for (const int64_t position : positions) add_range(ranges, position, 0, length, start);
    }
    sights.shared[i] = sight_of(ranges, length);
    start += length;
  }
  return sights;
}

Tensor View::attend(int layer, const Heads& heads) const {
  const Sights& sights = model_.architecture().slides[layer] ? sliding_ : full_;
  PartialAttention sum;
  for (const Sight& sight : sights.own) {
    model_.kernels().attend(sum, heads.queries, heads.keys.transpose(1, 2), heads.values.transpose(1, 2),
                            sight, model_.attention_options());
  }
  for (size_t i = 0; i < sights.shared.size(); ++i)
    attend_to_run(model_, sum, heads.queries, context_.runs()[i].keys_and_values, layer, sights.shared[i]);
  return sum.output;
}

}  // namespace patchsweep
