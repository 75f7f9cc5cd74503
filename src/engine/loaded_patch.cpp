#include "src/engine/loaded_patch.h"

#include <ATen/TensorOperators.h>

#include "src/base/random.h"

namespace patchsweep {
namespace {

Tensor lengths_of(const Tensor& vectors) { return vectors.square().sum(-1, /*keepdim=*/true).sqrt_(); }

// A vector depends on its layer and its place in the source, so cells that share both share it.
Tensor random_like(const Tensor& vectors, const Patch& patch, int64_t first_token) {
  std::vector<double> numbers;
  for (const int layer : patch.layers) {
    const Digest stream = Hasher().add(*patch.random, layer).digest();
    for (int64_t token = first_token; token < first_token + vectors.size(1); ++token) {
      for (int64_t i = 0; i < vectors.size(2); ++i) numbers.push_back(normal(stream, token, i));
    }
  }
  const Tensor random = to_tensor(numbers, vectors.device()).to(at::kFloat).view(vectors.sizes());
  return random * (lengths_of(vectors) / lengths_of(random));
}

}  // namespace

LoadedPatch::LoadedPatch(const Patch& patch, const Tensor& source) : patch_(patch) {
  std::vector<int64_t> layers;
  layers.reserve(patch.layers.size());
  for (const int layer : patch.layers) layers.push_back(patch.source_layer.value_or(layer));
  const int64_t first = patch.first_aligned ? patch.positions.front() - *patch.first_aligned : 0;
  const int64_t count = patch.first_aligned ? patch.positions.back() - patch.positions.front() + 1 : 1;
  vectors_ = source.narrow(1, first, count).index_select(0, to_tensor(layers, source.device()));
  if (patch.random) vectors_ = random_like(vectors_, patch, first);
  // A vector of length 0 has no direction, so nothing is removed.
  if (patch.operation == Operation::remove) vectors_.div_(lengths_of(vectors_).clamp_min_(1e-30));
}

LoadedPatch::Factors LoadedPatch::factors() const {
  switch (patch_.operation) {
    case Operation::replace: return {0, patch_.scale, 0};
    case Operation::add: return {1, patch_.scale, 0};
    case Operation::zero: return {0, 0, 0};
    case Operation::remove: break;
  }
  return {1, 0, -patch_.scale};
}

void LoadedPatch::apply(int layer, Site site, const Tensor& activation, int64_t row, int64_t first) const {
  if (site != patch_.site) return;
  const auto found = std::ranges::find(patch_.layers, layer);
  if (found == patch_.layers.end()) return;
  const auto edit = [&, own = vectors(found - patch_.layers.begin())](int64_t begin, int64_t end) {
    begin = std::max(begin, first);  // the last stage drops the positions whose output nothing reads
    if (begin >= end) return;
    const Tensor x = activation[row].narrow(0, begin - first, end - begin);
    const Tensor used =
        patch_.first_aligned ? own.narrow(0, begin - patch_.positions.front(), end - begin) : own;
    const auto [keep, gain, pull] = factors();
    x.copy_(keep == 0 ? used * gain : edited(x, used, keep, gain, pull));
  };
  const auto is_gap = [](int position, int next) { return next != position + 1; };
  for (auto begin = patch_.positions.begin(); begin != patch_.positions.end();) {
    const auto last =
        std::min(std::adjacent_find(begin, patch_.positions.end(), is_gap), patch_.positions.end() - 1);
    edit(*begin, *last + 1);
    begin = last + 1;
  }
  if (patch_.lasts_from) edit(*patch_.lasts_from, first + activation.size(1));
}

}  // namespace patchsweep
