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
  bool is_trained = false;      // they keep their readers, even if the vectors are random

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
std::vector<Recipe> recipes_at(const Patch& patch, int layer, int head, const Workspace& workspace) {
  const bool is_trained = patch.concepts()[0]->is_trained;
  const bool is_projection = patch.operation == Operation::remove || patch.operation == Operation::set;
  Recipe common{.layer = patch.source_layer.value_or(layer),
                .width = workspace.model.architecture().width_of(patch.site, layer),
                .concepts = concepts_at(patch, layer, head, workspace.means),
                .are_directions = is_projection && !is_trained,
                .is_trained = is_trained};
  if (patch.random) {
    Hasher stream = Hasher().add(*patch.random, layer);
    if (patch.site == Site::head) stream.add(head);
    common.random = stream.digest();
  }
  if (!patch.first_aligned) return {common};
  std::vector<Recipe> recipes(patch.positions.size(), common);
  for (size_t i = 0; i < recipes.size(); ++i)
    recipes[i].source_token = patch.positions[i] - *patch.first_aligned;
  return recipes;
}

// In the order of the patch's steps, which is that of its source points.
std::vector<Recipe> recipes_of(const PatchToMake& wanted, const Workspace& workspace) {
  std::vector<Recipe> recipes;
  if (wanted.patch == nullptr || !wanted.patch->source) return recipes;
  for (const int layer : wanted.patch->layers) {
    for (const int head : wanted.patch->heads)
      std::ranges::move(recipes_at(*wanted.patch, layer, head, workspace), std::back_inserter(recipes));
  }
  for (size_t i = 0; i < wanted.captured.size(); ++i) recipes[i].captured = wanted.captured[i];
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
    if (reader != nullptr && (recipe.is_trained || (recipe.are_directions && !recipe.random)))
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
    model::VectorId row = 0;
    model::VectorId reader_row = 0;
    double value = 0;
  };

  std::vector<float> numbers;  // [rows, hidden]
  std::vector<std::vector<OfConcept>> of_recipes;
};

// `activations` has those that the recipes capture, as [captures, hidden].
MadeVectors make_vectors(const std::vector<Recipe>& recipes, const std::vector<float>& activations,
                         size_t hidden) {
  const float* next_activation = activations.data();

  MadeVectors made;
  const auto add_row = [&](const std::vector<float>& vector) {
    const size_t row = made.numbers.size() / hidden;
    made.numbers.insert(made.numbers.end(), vector.begin(), vector.end());
    made.numbers.resize((row + 1) * hidden);
    return static_cast<model::VectorId>(row);
  };
  for (const Recipe& recipe : recipes) {
    std::vector<MadeVectors::OfConcept>& own = made.of_recipes.emplace_back();
    for (const Direction& direction : follow(recipe, next_activation)) {
      const model::VectorId row = add_row(direction.vector);
      own.push_back({row, direction.reader.empty() ? row : add_row(direction.reader), direction.value});
    }
    if (recipe.captured) next_activation += hidden;
  }
  return made;
}

// Its rounds count from `first_round`. Returns how many it may take.
int add_own_edits(const LoadedPatch& loaded, model::Sequence& sequence, model::HookPoint lowest,
                  int first_round) {
  const Patch& patch = *loaded.patch;
  const int begin = sequence.first_position();
  const int end = begin + sequence.size();
  const std::vector<int>& positions = patch.positions;
  const size_t first = std::ranges::lower_bound(positions, begin) - positions.begin();
  const size_t concepts = patch.concepts().size();
  const size_t heads = patch.heads.size();
  for (size_t place = 0; place < patch.layers.size() * heads; ++place) {
    const model::HookPoint at =
        model::hook_point_of(patch.site, patch.layers[place / heads], patch.heads[place % heads]);
    if (at < lowest) continue;
    const auto edit = [&](int position, size_t index) {
      const size_t activation = patch.first_aligned ? place * positions.size() + index : place;
      const std::span<const LoadedPatch::Step> steps =
          patch.source ? std::span(loaded.steps).subspan(activation * concepts, concepts) : loaded.steps;
      int round = first_round;
      for (const auto& [vector, factors, reader] : steps)
        sequence.edits.push_back({at, position, vector, factors, reader, round++});
    };
    for (size_t i = first; i < positions.size() && positions[i] < end; ++i) edit(positions[i], i);
    for (int position = std::max(begin, patch.lasts_from.value_or(end)); position < end; ++position)
      edit(position, 0);
  }
  return std::max(1, static_cast<int>(concepts));
}

}  // namespace

void LoadedPatch::add_edits(model::Sequence& sequence) const {
  // A run that resumes brings a branch on which the held patches have acted already.
  const model::HookPoint lowest_held =
      sequence.from ? model::HookPoint{sequence.from->stage, model::Point::added} : model::HookPoint();
  int round = 0;
  for (const LoadedPatch& each : held) round += add_own_edits(each, sequence, lowest_held, round);
  if (patch != nullptr) add_own_edits(*this, sequence, {}, round);
}

std::vector<CapturePoint> source_points(const Patch& patch) {
  std::vector<CapturePoint> points;
  if (!patch.source || !is_one_prompt(*patch.source)) return points;
  const int first_read = static_cast<int>(patch.source->added[0].tokens.size()) - patch.source->tokens_read;
  std::vector<int> positions{first_read};
  if (patch.first_aligned) {
    positions = patch.positions;
    for (int& position : positions) position += first_read - *patch.first_aligned;
  }
  for (const int layer : patch.layers) {
    for (const int head : patch.heads) {
      for (const int position : positions)
        points.push_back({patch.site, patch.source_layer.value_or(layer), position, head});
    }
  }
  return points;
}

MadePatches make_patches(std::span<const PatchToMake> wanted, const Workspace& workspace,
                         const std::function<std::vector<float>(const std::vector<model::VectorId>&)>& read) {
  std::vector<Recipe> distinct;
  std::vector<model::VectorId> captured;
  std::map<Recipe, size_t> index_of;
  std::vector<std::vector<size_t>> used(wanted.size());  // each patch's recipes, among the distinct ones
  for (size_t patch = 0; patch < wanted.size(); ++patch) {
    for (const Recipe& recipe : recipes_of(wanted[patch], workspace)) {
      const auto [found, is_new] = index_of.try_emplace(recipe, distinct.size());
      if (is_new) distinct.push_back(recipe);
      if (is_new && recipe.captured) captured.push_back(*recipe.captured);
      used[patch].push_back(found->second);
    }
  }
  MadeVectors vectors = make_vectors(distinct, read(captured), workspace.model.architecture().hidden);

  MadePatches made{.vectors = std::move(vectors.numbers)};
  for (size_t patch = 0; patch < wanted.size(); ++patch) {
    LoadedPatch& own = made.patches.emplace_back(LoadedPatch{.patch = wanted[patch].patch});
    if (own.patch != nullptr && !own.patch->source) own.steps = {{.factors = factors_of(*own.patch, 0)}};
    for (const size_t recipe : used[patch]) {
      for (const auto& [row, reader_row, value] : vectors.of_recipes[recipe])
        own.steps.push_back({row, factors_of(*own.patch, value), reader_row});
    }
  }
  return made;
}

std::vector<LoadedPatch> load_patches(MadePatches made, Workspace& workspace) {
  const VectorBlock block =
      workspace.vectors.allocate(std::ssize(made.vectors) / workspace.model.architecture().hidden);
  workspace.model.write_vectors(*block, made.vectors);
  for (LoadedPatch& own : made.patches) {
    own.block = block;
    if (own.patch == nullptr || !own.patch->source) continue;
    for (LoadedPatch::Step& step : own.steps)
      step = {(*block)[step.vector], step.factors, (*block)[step.reader]};
  }
  return std::move(made.patches);
}

}  // namespace patchsweep::engine
