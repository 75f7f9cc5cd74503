#include "jobs/models/model_bounds.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include "src/base/strings.h"
#include "src/core/grid_point.h"

namespace patchsweep::jobs {

namespace {

void require_alike(int arch::Heads::* trait, const char* noun, const arch::Architecture& model,
                   const std::set<int>& layers, const std::string& place) {
  std::map<int, std::vector<int>> kinds;
  for (const int layer : layers) kinds[model.heads_of(layer).*trait].push_back(layer);
  if (kinds.size() == 1) return;
  std::vector<std::string> listed;
  listed.reserve(kinds.size());
  for (const auto& [value, own] : kinds) listed.push_back(fmt::format("{} in layers {}", value, own));
  throw InputError("{}: these layers differ in their {}, which is {}; take each kind of layer by itself",
                   place, noun, fmt::join(listed, " and "));
}

}  // namespace

void check_layer(int layer, int model_layers, const std::string& place) {
  if (layer < 0 || layer >= model_layers) {
    throw InputError("{}: layer {} is out of range; the model has {}, so use 0 to {}", place, layer,
                     format_count(model_layers, "layer"), model_layers - 1);
  }
}

int layer_at(double depth, int model_layers) {
  constexpr double rounding = 1e-9;  // 0.29 * 100 falls just short of 29
  return std::min(model_layers - 1, static_cast<int>(depth * model_layers + rounding));
}

void check_fits(const arch::Architecture& model, const Tokens& tokens, int further_tokens,
                const std::string& place) {
  if (std::ssize(tokens) + further_tokens > model.context) {
    throw InputError("{}: the prompt has {}{}, past the model's context of {}; shorten {}{}", place,
                     format_count(std::ssize(tokens), "token"),
                     further_tokens > 0 ? fmt::format(" and the reply reads {} more", further_tokens) : "",
                     format_count(model.context), further_tokens > 0 ? "either" : "it",
                     model.has_unused_long_rope() ? ", or set long_rope = true under [model]" : "");
  }
  if (const TokenId highest = std::ranges::max(tokens); highest >= model.vocabulary) {
    throw InputError(
        "{}: the tokenizer gives id {}, but the model has only {}; use the tokenizer that came with it",
        place, highest, format_count(model.vocabulary));
  }
}

std::vector<study::LayerSet> listed_layers(const study::Sweep<study::LayerSet>& sweep, int model_layers) {
  std::vector<study::LayerSet> sets = sweep.values;
  for (const study::LayerSet& set : sets) {
    for (const int layer : set) check_layer(layer, model_layers, sweep.place);
  }
  for (const std::vector<double>& depths : sweep.depths) {
    std::set<int> together;
    for (const double depth : depths) together.insert(layer_at(depth, model_layers));
    sets.emplace_back(together.begin(), together.end());
  }
  for (const std::vector<double>& band : sweep.bands) {
    const int first = layer_at(band[0], model_layers);
    const int end = band[1] == 1 ? model_layers : layer_at(band[1], model_layers);
    study::LayerSet& set = sets.emplace_back(std::max(1, end - first));
    std::iota(set.begin(), set.end(), first);
  }
  const bool means_all = sets.empty();
  for (int layer = 0; means_all && layer < model_layers; ++layer) sets.push_back({layer});
  return sets;
}

std::set<int> reached_layers(const study::PatchSpec& patch, int model_layers) {
  const int window = patch.windows.best ? model_layers : std::ranges::max(patch.windows.values);
  std::set<int> reached;
  for (const study::LayerSet& set : listed_layers(patch.layers, model_layers)) {
    for (const int layer : GridPoint{.layers = set, .window = window}.widened_layers(model_layers))
      reached.insert(layer);
  }
  return reached;
}

std::vector<study::LayerSet> listed_heads(const study::Sweep<study::LayerSet>& sweep,
                                          const arch::Architecture& model, const std::set<int>& layers) {
  if (!model.can_hook(Site::head))
    throw InputError(
        "{}: a head of this model is wider than its residual stream, and cannot be read or patched; use the "
        "site attn",
        sweep.place);
  if (sweep.means_all()) require_alike(&arch::Heads::count, "number of heads", model, layers, sweep.place);
  const auto count_in = [&](int layer) { return model.heads_of(layer).count; };
  const int heads = count_in(std::ranges::min(layers, {}, count_in));
  std::vector<study::LayerSet> sets = sweep.values;
  for (const study::LayerSet& set : sets) {
    if (set.front() >= 0 && set.back() < heads) continue;
    throw InputError("{}: head {} is out of range; a layer has {}, so use 0 to {}", sweep.place,
                     set.front() < 0 ? set.front() : set.back(), format_count(heads, "head"), heads - 1);
  }
  for (int head = 0; sweep.values.empty() && head < heads; ++head) sets.push_back({head});
  return sets;
}

int width_in(const std::set<int>& layers, Site site, const arch::Architecture& model,
             const std::string& place) {
  if (site == Site::head) require_alike(&arch::Heads::dim, "size of head", model, layers, place);
  return model.width_of(site, *layers.begin());
}

void keep_layers_with_routers(std::set<int>& layers, const arch::Architecture& model,
                              const std::string& place) {
  if (model.expert_count() == 0)
    throw InputError("{}: this model is no mixture of experts, so it has no router; use the site mlp", place);
  if (!model.can_hook(Site::router))
    throw InputError(
        "{}: this model has more experts than its residual stream has numbers, so its routers cannot be read",
        place);
  std::erase_if(layers, [&](int layer) { return !model.layer_specs[layer].experts; });
  if (layers.empty()) throw InputError("{}: none of these layers has experts; use layers = \"all\"", place);
}

}  // namespace patchsweep::jobs
