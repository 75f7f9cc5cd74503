#include "src/engine/reader.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/empty.h>

#include <numeric>

namespace patchsweep {
namespace {

constexpr int64_t sources_kept = 64;

}  // namespace

std::vector<int64_t> consecutive(int64_t first, int64_t count) {
  std::vector<int64_t> numbers(count);
  std::iota(numbers.begin(), numbers.end(), first);
  return numbers;
}

RowPass::RowPass(const Transformer& model, const Context& context, std::span<const TokenId> tokens,
                 std::span<const int64_t> positions)
    : run(empty_run(model, std::ssize(tokens))), view_(model, context, positions, std::ssize(tokens), 1) {
  const auto as_row = [&](const auto& numbers) {
    return to_tensor(std::vector<int64_t>(numbers.begin(), numbers.end()), model.device()).unsqueeze(0);
  };
  const Tensor places = as_row(positions);
  embedded = model.embed(as_row(tokens), places);
  pass.rotation = model.rotation(places);
  pass.attend = [this](int layer, const Heads& heads) {
    const Tensor keys = run[layer].narrow(0, 0, 1).copy_(heads.keys.transpose(1, 2));
    const Tensor values = run[layer].narrow(0, 1, 1).copy_(heads.values.transpose(1, 2));
    return view_.attend(layer, heads.queries, keys, values);
  };
}

LoadedPatch::LoadedPatch(const Patch& patch, const Tensor& source) : patch_(patch) {
  std::vector<int64_t> layers;
  layers.reserve(patch.layers.size());
  for (const int layer : patch.layers) layers.push_back(patch.source_layer.value_or(layer));
  replacements_ = source.index_select(0, to_tensor(layers, source.device())) * patch.scale;
}

void LoadedPatch::apply(int layer, Site site, const Tensor& activation, int64_t row, int64_t first) const {
  if (site != patch_.site) return;
  const auto found = std::ranges::find(patch_.layers, layer);
  if (found == patch_.layers.end()) return;
  const Tensor replacement = replacements_[found - patch_.layers.begin()];
  for (const int position : patch_.positions) {
    // The last stage drops the positions whose output nothing reads.
    if (position >= first) activation[row][position - first].copy_(replacement);
  }
}

Reader::Reader(const Transformer& model, int64_t cache_bytes)
    : model_(model),
      footprint_(largest_footprint(model.architecture(), model.group_size(),
                                   model.options().dtype() == at::kFloat ? Dtype::float32 : Dtype::bfloat16)),
      cache_(cache_bytes),
      sources_(sources_kept) {}

Context Reader::shared_start(const Prompt& prompt, int position) {
  const auto after = std::ranges::upper_bound(prompt.cuts, position);
  return after == prompt.cuts.begin() ? Context() : read_clean(prompt, *std::prev(after)).context;
}

Reading Reader::read_clean(const Prompt& prompt, int length) {
  Context context = shared_start(prompt, length - 1);
  const Tokens tokens(prompt.tokens.begin(), prompt.tokens.begin() + length);
  const std::vector<int> cuts(prompt.cuts.begin(), std::ranges::lower_bound(prompt.cuts, length));
  const auto added = std::span(tokens).subspan(context.length());
  const auto entry = cache_.get(
      Hasher().add("run", tokens, cuts).digest(), std::ssize(added) * footprint_.keys_per_token, [&] {
        const Reading reading = extend(context, added, nullptr);
        return TensorCache::Entry{reading.context.runs().back(), reading.last_state};
      });
  context.append(entry[0]);
  return {std::move(context), entry[1]};
}

Reading Reader::read(const Prompt& prompt, const std::optional<Patch>& patch) {
  Reading clean = read_clean(prompt, static_cast<int>(prompt.tokens.size()));
  return patch ? read_rest(prompt, clean.context.first(patch->positions.front()), patch, nullptr) : clean;
}

Reading Reader::read_rest(const Prompt& prompt, Context context, const std::optional<Patch>& patch,
                          const Visitor& watch) {
  const int64_t first = context.length();
  const std::optional<LoadedPatch> loaded = patch ? std::optional(load(*patch)) : std::nullopt;
  return extend(std::move(context), std::span(prompt.tokens).subspan(first),
                [&](int layer, Site site, const Tensor& activation) {
                  if (loaded) loaded->apply(layer, site, activation, 0, first);
                  if (watch) watch(layer, site, activation);
                });
}

LoadedPatch Reader::load(const Patch& patch) {
  const auto entry = sources_.get(Hasher().add(patch.source, patch.site).digest(), 1, [&] {
    const Tensor source =
        at::empty({model_.architecture().layers, model_.architecture().hidden}, model_.options());
    extend({}, patch.source, [&](int layer, Site site, const Tensor& activation) {
      if (site == patch.site) source[layer].copy_(activation[0][-1]);
    });
    return TensorCache::Entry{source};
  });
  return {patch, entry[0]};
}

Reading Reader::extend(Context context, std::span<const TokenId> tokens, const Visitor& visit) const {
  RowPass row(model_, context, tokens, consecutive(context.length(), std::ssize(tokens)));
  row.pass.visit = visit;
  const Tensor stream = model_.forward(row.embedded, row.pass);
  context.append(row.run);
  return {std::move(context), stream.select(1, -1).clone()};
}

}  // namespace patchsweep
