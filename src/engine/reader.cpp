#include "src/engine/reader.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/zeros.h>

#include <numeric>

namespace patchsweep {
namespace {

constexpr int64_t source_tokens_kept = 64;

}  // namespace

std::vector<int64_t> consecutive(int64_t first, int64_t count) {
  std::vector<int64_t> numbers(count);
  std::iota(numbers.begin(), numbers.end(), first);
  return numbers;
}

RowPass::RowPass(const Transformer& model, const Context& context, std::span<const TokenId> tokens,
                 std::span<const int64_t> positions)
    : run(empty_run(model, std::ssize(tokens))), view_(model, context, positions, 1) {
  const auto as_row = [&](const auto& numbers) {
    return to_tensor(std::vector<int64_t>(numbers.begin(), numbers.end()), model.device()).unsqueeze(0);
  };
  const Tensor places = as_row(positions);
  embedded = model.embed(as_row(tokens), places);
  pass.rotation = model.rotation(places);
  pass.attend = [this](int layer, const Heads& heads) {
    run[layer][0].copy_(heads.keys[0].transpose(0, 1));
    run[layer][1].copy_(heads.values[0].transpose(0, 1));
    return view_.attend(layer, heads);
  };
}

Reader::Reader(const Transformer& model, int64_t cache_bytes)
    : model_(model),
      footprint_(largest_footprint(model.architecture(), model.group_size(),
                                   model.options().dtype() == at::kFloat ? Dtype::float32 : Dtype::bfloat16)),
      cache_(cache_bytes),
      sources_(source_tokens_kept) {}

Context Reader::shared_start(const Prompt& prompt, int position) {
  const auto after = std::ranges::upper_bound(prompt.cuts, position);
  return after == prompt.cuts.begin() ? Context() : read_clean(prompt, *std::prev(after)).context;
}

Reading Reader::read_clean(const Prompt& prompt, int length) {
  Context context = shared_start(prompt, length - 1);
  const Tokens tokens(prompt.tokens.begin(), prompt.tokens.begin() + length);
  const std::vector<int> cuts(prompt.cuts.begin(), std::ranges::lower_bound(prompt.cuts, length));
  const auto added = std::span(tokens).subspan(context.length());
  const Digest name = Hasher().add("run", tokens, cuts).digest();
  const auto entry = cache_.get(name, std::ssize(added) * footprint_.keys_per_token, [&] {
    const Reading reading = extend(context, added, nullptr);
    return TensorCache::Entry{reading.context.runs().back().keys_and_values, reading.last_state};
  });
  context.append({entry[0], name});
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

Tensor Reader::mean_of(const std::vector<Prompt>& prompts, int tokens_read, Site site) {
  const Tensor sum = at::zeros({model_.architecture().layers, tokens_read, model_.architecture().hidden},
                               model_.options().dtype(at::kFloat));
  for (const Prompt& prompt : prompts) {
    read_rest(prompt, shared_start(prompt, static_cast<int>(prompt.tokens.size()) - tokens_read),
              std::nullopt, [&](int layer, Site reached, const Tensor& activation) {
                if (reached == site) sum[layer].add_(activation[0].slice(0, -tokens_read));
              });
  }
  return sum.div_(std::max<int64_t>(1, std::ssize(prompts)));
}

LoadedPatch Reader::load(const Patch& patch) {
  if (!patch.source) return {patch, mean_of({}, 1, patch.site)};
  const Source& source = *patch.source;
  const auto entry =
      sources_.get(Hasher().add(source.identity, patch.site).digest(), source.tokens_read, [&] {
        const Tensor mean = mean_of(source.added, source.tokens_read, patch.site);
        if (!source.subtracted.empty()) mean.sub_(mean_of(source.subtracted, source.tokens_read, patch.site));
        return TensorCache::Entry{mean};
      });
  return {patch, entry[0]};
}

Reading Reader::extend(Context context, std::span<const TokenId> tokens, const Visitor& visit) const {
  RowPass row(model_, context, tokens, consecutive(context.length(), std::ssize(tokens)));
  row.pass.visit = visit;
  const Tensor stream = model_.forward(row.embedded, row.pass);
  context.append({row.run});
  return {std::move(context), stream.select(1, -1).clone()};
}

}  // namespace patchsweep
