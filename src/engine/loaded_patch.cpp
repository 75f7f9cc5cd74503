#include "src/engine/loaded_patch.h"

#include <algorithm>
#include <cmath>

#include "src/base/random.h"

namespace patchsweep::engine {

namespace {

model::EditFactors factors_of(const Patch& patch) {
  const auto scale = static_cast<float>(patch.scale);
  switch (patch.operation) {
    case Operation::replace: return {.keep = 0, .gain = scale};
    case Operation::add: return {.keep = 1, .gain = scale};
    case Operation::zero: return {.keep = 0};
    case Operation::remove: break;
  }
  return {.keep = 1, .pull = -scale};
}

// How to make one of a patch's vectors.
struct Recipe {
  // It starts as an activation in the table, or as a mean.
  std::optional<model::VectorId> captured;
  const float* mean = nullptr;
  // A random vector of the same length may stand in for it. That depends on the patched layer and on the
  // place in the source, so cells that share both share it.
  std::optional<Digest> random;
  int source_token = 0;
  bool is_direction = false;  // it is scaled to a length of one

  auto key() const {
    return std::tuple(captured, reinterpret_cast<uintptr_t>(mean), random, source_token, is_direction);
  }
};

std::vector<Recipe> recipes_of(const Schedule::Entry& entry, const SourceMeans& means) {
  const Patch& patch = *entry.prefill->patch;
  std::vector<Recipe> recipes;
  for (const int layer : patch.layers) {
    const int source_layer = patch.source_layer.value_or(layer);
    for (size_t i = 0; i < (patch.first_aligned ? patch.positions.size() : 1); ++i) {
      Recipe& recipe = recipes.emplace_back();
      recipe.source_token = patch.first_aligned ? patch.positions[i] - *patch.first_aligned : 0;
      recipe.is_direction = patch.operation == Operation::remove;
      if (patch.random) recipe.random = Hasher().add(*patch.random, layer).digest();
      if (is_mean(*patch.source)) {
        recipe.mean = means.at(*patch.source, patch.site, source_layer).data();
        continue;
      }
      const int position =
          entry.source_chunks.back()->end() - patch.source->tokens_read + recipe.source_token;
      recipe.captured = chunk_at(entry.source_chunks, position)
                            .vectors_at(model::hook_point_of(patch.site, source_layer), position)[0];
    }
  }
  return recipes;
}

double length_of(std::span<const float> vector) {
  double squares = 0;
  for (const double number : vector) squares += number * number;
  return std::sqrt(squares);
}

void scale_to(std::span<float> vector, double length) {
  // A vector of length 0 has no direction, and stays as it is.
  const double factor = length / std::max(length_of(vector), 1e-30);
  for (float& number : vector) number = static_cast<float>(number * factor);
}

// [recipes, hidden]
std::vector<float> make_vectors(const std::vector<Recipe>& recipes, model::Model& model) {
  const int64_t hidden = model.architecture().hidden;
  std::vector<model::VectorId> captured;
  for (const Recipe& recipe : recipes) {
    if (recipe.captured) captured.push_back(*recipe.captured);
  }
  const std::vector<float> activations = model.read_vectors(captured);
  const float* next_activation = activations.data();

  std::vector<float> numbers(recipes.size() * hidden);
  for (size_t index = 0; index < recipes.size(); ++index) {
    const Recipe& recipe = recipes[index];
    const std::span<float> vector = std::span(numbers).subspan(index * hidden, hidden);
    std::copy_n(recipe.captured ? next_activation : recipe.mean, hidden, vector.begin());
    if (recipe.captured) next_activation += hidden;
    if (recipe.random) {
      const double length = length_of(vector);
      for (int64_t i = 0; i < hidden; ++i)
        vector[i] = static_cast<float>(normal(*recipe.random, recipe.source_token, i));
      scale_to(vector, length);
    }
    if (recipe.is_direction) scale_to(vector, 1);
  }
  return numbers;
}

}  // namespace

void LoadedPatch::add_edits(model::Sequence& sequence) const {
  if (patch == nullptr) return;
  const int begin = sequence.first_position();
  const int end = begin + sequence.size();
  const model::EditFactors factors = factors_of(*patch);
  for (size_t layer = 0; layer < patch->layers.size(); ++layer) {
    const model::HookPoint at = model::hook_point_of(patch->site, patch->layers[layer]);
    const auto vector_at = [&](size_t index) -> model::VectorId {
      if (vectors.empty()) return 0;  // zeroing reads none
      return patch->first_aligned ? vectors[layer * patch->positions.size() + index] : vectors[layer];
    };
    const size_t first = std::ranges::lower_bound(patch->positions, begin) - patch->positions.begin();
    for (size_t i = first; i < patch->positions.size() && patch->positions[i] < end; ++i)
      sequence.edits.push_back({at, patch->positions[i], vector_at(i), factors});
    for (int position = std::max(begin, patch->lasts_from.value_or(end)); position < end; ++position)
      sequence.edits.push_back({at, position, vector_at(0), factors});
  }
}

std::vector<LoadedPatch> load_patches(std::span<const Schedule::Entry> entries, Workspace& workspace) {
  std::vector<Recipe> distinct;
  std::map<decltype(Recipe().key()), size_t> index_of;
  std::vector<std::vector<size_t>> used(entries.size());
  for (size_t i = 0; i < entries.size(); ++i) {
    const Patch* const patch = entries[i].prefill->patch;
    if (patch == nullptr || !patch->source) continue;
    for (const Recipe& recipe : recipes_of(entries[i], workspace.means)) {
      const auto [found, is_new] = index_of.try_emplace(recipe.key(), distinct.size());
      if (is_new) distinct.push_back(recipe);
      used[i].push_back(found->second);
    }
  }
  const VectorBlock block = workspace.vectors.allocate(std::ssize(distinct));
  workspace.model.write_vectors(*block, make_vectors(distinct, workspace.model));

  std::vector<LoadedPatch> loaded;
  for (size_t i = 0; i < entries.size(); ++i) {
    LoadedPatch& own = loaded.emplace_back(LoadedPatch{.patch = entries[i].prefill->patch, .block = block});
    for (const size_t index : used[i]) own.vectors.push_back((*block)[index]);
  }
  return loaded;
}

}  // namespace patchsweep::engine
