#include "src/engine/loaded_patch.h"

#include <algorithm>

#include "src/base/random.h"
#include "src/engine/directions.h"

namespace patchsweep::engine {

namespace {

// `value` is where `set` puts the activation along the step's vector.
model::EditFactors factors_of(const Patch& patch, double value) {
  const auto scale = static_cast<float>(patch.scale);
  switch (patch.operation) {
    case Operation::replace: return {.keep = 0, .gain = scale};
    case Operation::add: return {.keep = 1, .gain = scale};
    case Operation::zero: return {.keep = 0};
    case Operation::remove: return {.keep = 1, .pull = -scale};
    case Operation::set: break;
  }
  return {.keep = 1, .gain = static_cast<float>(patch.scale * value), .pull = -scale};
}

// How to make the vectors that a patch needs at one activation, one for each concept.
struct Recipe {
  struct Concept {
    const float* vector = nullptr;  // null if it is the captured activation
    const float* reader = nullptr;  // these two come with a fitted source
    const float* centre = nullptr;
    std::optional<double> value = 0;  // unset for the midpoint

    auto operator<=>(const Concept&) const = default;
  };

  int layer = 0;  // of the source
  int width = 0;
  std::optional<model::VectorId> captured;
  std::vector<Concept> concepts;
  // Random vectors of the same lengths may stand in for them. That depends on the patched layer and on the
  // place in the source, so cells that share both share them.
  std::optional<Digest> random;
  int source_token = 0;
  bool are_directions = false;  // they are made independent, at a length of one

  auto operator<=>(const Recipe&) const = default;
};

const float* at_layer(const std::vector<std::vector<float>>& vectors, int layer) {
  return vectors.empty() ? nullptr : vectors[vectors.size() == 1 ? 0 : layer].data();
}

std::vector<Recipe::Concept> concepts_at(const Patch& patch, int layer, int head, const SourceMeans& means) {
  const int source_layer = patch.source_layer.value_or(layer);
  std::vector<Recipe::Concept> concepts(patch.concepts().size());
  for (size_t index = 0; index < concepts.size(); ++index) {
    const Source& source = *patch.concepts()[index];
    Recipe::Concept& own = concepts[index];
    if (!source.given.empty()) {
      own = {at_layer(source.given, source_layer), at_layer(source.readers, source_layer),
             at_layer(source.centres, source_layer)};
    } else if (!is_one_prompt(*patch.source)) {
      own.vector = means.at(source, patch.site, source_layer, head).data();
    }
    if (patch.operation == Operation::set) own.value = patch.values[layer][index];
  }
  return concepts;
}

// One, or for an aligned source one for each of the patch's positions.
std::vector<Recipe> recipes_at(const Schedule::Entry& entry, int layer, int head,
                               const Workspace& workspace) {
  const Patch& patch = *entry.prefill->patch;
  Recipe common{.layer = patch.source_layer.value_or(layer),
                .width = workspace.model.architecture().width_of(patch.site),
                .concepts = concepts_at(patch, layer, head, workspace.means),
                .are_directions = patch.operation == Operation::remove || patch.operation == Operation::set};
  if (patch.random) {
    Hasher stream = Hasher().add(*patch.random, layer);
    if (patch.site == Site::head) stream.add(head);
    common.random = stream.digest();
  }
  std::vector<Recipe> recipes(patch.first_aligned ? patch.positions.size() : 1, common);
  if (!is_one_prompt(*patch.source)) return recipes;
  const model::HookPoint at = model::hook_point_of(patch.site, common.layer, head);
  for (size_t i = 0; i < recipes.size(); ++i) {
    Recipe& recipe = recipes[i];
    recipe.source_token = patch.first_aligned ? patch.positions[i] - *patch.first_aligned : 0;
    const int position = entry.source_chunks.back()->end() - patch.source->tokens_read + recipe.source_token;
    recipe.captured = chunk_at(entry.source_chunks, position).vectors_at(at, position)[0];
  }
  return recipes;
}

// Each `draw` of a stream is another vector.
void randomize(std::span<float> vector, const Digest& stream, int draw) {
  const double length = length_of(vector);
  for (int64_t i = 0; i < std::ssize(vector); ++i) vector[i] = static_cast<float>(normal(stream, draw, i));
  scale_to(vector, length);
}

std::vector<Direction> follow(const Recipe& recipe, const float* activation) {
  const size_t width = recipe.width;
  std::vector<Direction> made(recipe.concepts.size());
  for (size_t index = 0; index < made.size(); ++index) {
    const auto& [vector, reader, centre, value] = recipe.concepts[index];
    Direction& own = made[index];
    const float* const numbers = vector == nullptr ? activation : vector;
    own.vector.assign(numbers, numbers + width);
    // A source has several tokens or several concepts, never both, so the sum tells its vectors apart.
    if (recipe.random) randomize(own.vector, *recipe.random, recipe.source_token + static_cast<int>(index));
    if (reader != nullptr && recipe.are_directions && !recipe.random)
      own.reader.assign(reader, reader + width);
    // A random direction gets a midpoint of its own, since the learned one would push the activation aside.
    own.value = value ? *value : midpoint_of(own, {centre, width});
  }
  // An estimate runs the engine on vectors of one number, which all lie along one another.
  if (recipe.are_directions && !make_independent(made) && width > 1) throw conflicting_values(recipe.layer);
  return made;
}

// The vectors of some recipes, as rows for the model's table.
struct MadeVectors {
  struct OfConcept {
    size_t row = 0;
    size_t reader_row = 0;
    double value = 0;
  };

  std::vector<float> numbers;  // [rows, hidden]
  std::vector<std::vector<OfConcept>> of_recipes;
};

MadeVectors make_vectors(const std::vector<Recipe>& recipes, model::Model& model) {
  const size_t hidden = model.architecture().hidden;
  std::vector<model::VectorId> captured;
  for (const Recipe& recipe : recipes) {
    if (recipe.captured) captured.push_back(*recipe.captured);
  }
  const std::vector<float> activations = model.read_vectors(captured);
  const float* next_activation = activations.data();

  MadeVectors made;
  const auto add_row = [&](const std::vector<float>& vector) {
    const size_t row = made.numbers.size() / hidden;
    made.numbers.insert(made.numbers.end(), vector.begin(), vector.end());
    made.numbers.resize((row + 1) * hidden);
    return row;
  };
  for (const Recipe& recipe : recipes) {
    std::vector<MadeVectors::OfConcept>& own = made.of_recipes.emplace_back();
    for (const Direction& direction : follow(recipe, next_activation)) {
      const size_t row = add_row(direction.vector);
      own.push_back({row, direction.reader.empty() ? row : add_row(direction.reader), direction.value});
    }
    if (recipe.captured) next_activation += hidden;
  }
  return made;
}

}  // namespace

void LoadedPatch::add_edits(model::Sequence& sequence) const {
  if (patch == nullptr) return;
  const int begin = sequence.first_position();
  const int end = begin + sequence.size();
  const std::vector<int>& positions = patch->positions;
  const size_t first = std::ranges::lower_bound(positions, begin) - positions.begin();
  const size_t concepts = patch->concepts().size();
  const size_t heads = patch->heads.size();
  for (size_t place = 0; place < patch->layers.size() * heads; ++place) {
    const model::HookPoint at =
        model::hook_point_of(patch->site, patch->layers[place / heads], patch->heads[place % heads]);
    const auto edit = [&](int position, size_t index) {
      const size_t activation = patch->first_aligned ? place * positions.size() + index : place;
      const std::span<const Step> own =
          patch->source ? std::span(steps).subspan(activation * concepts, concepts) : steps;
      for (int round = 0; round < std::ssize(own); ++round)
        sequence.edits.push_back(
            {at, position, own[round].vector, own[round].factors, own[round].reader, round});
    };
    for (size_t i = first; i < positions.size() && positions[i] < end; ++i) edit(positions[i], i);
    for (int position = std::max(begin, patch->lasts_from.value_or(end)); position < end; ++position)
      edit(position, 0);
  }
}

std::vector<LoadedPatch> load_patches(std::span<const Schedule::Entry> entries, Workspace& workspace) {
  std::vector<Recipe> distinct;
  std::map<Recipe, size_t> index_of;
  std::vector<std::vector<size_t>> used(entries.size());  // each entry's recipes, among the distinct ones
  const auto use_all = [&](size_t entry, const std::vector<Recipe>& recipes) {
    for (const Recipe& recipe : recipes) {
      const auto [found, is_new] = index_of.try_emplace(recipe, distinct.size());
      if (is_new) distinct.push_back(recipe);
      used[entry].push_back(found->second);
    }
  };
  for (size_t entry = 0; entry < entries.size(); ++entry) {
    const Patch* const patch = entries[entry].prefill->patch;
    if (patch == nullptr || !patch->source) continue;
    for (const int layer : patch->layers) {
      for (const int head : patch->heads) use_all(entry, recipes_at(entries[entry], layer, head, workspace));
    }
  }
  const MadeVectors made = make_vectors(distinct, workspace.model);
  const VectorBlock block =
      workspace.vectors.allocate(std::ssize(made.numbers) / workspace.model.architecture().hidden);
  workspace.model.write_vectors(*block, made.numbers);

  std::vector<LoadedPatch> loaded(entries.size());
  for (size_t entry = 0; entry < entries.size(); ++entry) {
    LoadedPatch& own = loaded[entry];
    own = {.patch = entries[entry].prefill->patch, .block = block};
    if (own.patch != nullptr && !own.patch->source) own.steps = {{.factors = factors_of(*own.patch, 0)}};
    for (const size_t recipe : used[entry]) {
      for (const auto& [row, reader_row, value] : made.of_recipes[recipe])
        own.steps.push_back({(*block)[row], factors_of(*own.patch, value), (*block)[reader_row]});
    }
  }
  return loaded;
}

}  // namespace patchsweep::engine
