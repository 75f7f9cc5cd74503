#include "jobs/plan/cell_planner.h"

#include <algorithm>
#include <limits>
#include <memory_resource>
#include <unordered_map>

#include "jobs/models/model_bounds.h"
#include "jobs/plan/identities.h"
#include "src/base/strings.h"

namespace patchsweep::jobs {
namespace {

constexpr int64_t most_cells_per_item = 4'000'000;

// Items that agree on what reaches their cells have the same cells. Checks each template on the way.
study::FirstAlike find_alike(const JobSetting& job, const Sources* with_patches) {
  const auto add_variables = [&](std::set<study::Variable>& used, const study::TextTemplate& text) {
    job.items.check(text);
    for (const std::string& name : text.variables()) used.insert(job.items.variable(name));
  };
  std::set<study::Variable> shared;
  for (const study::TextTemplate* text : job.spec.baseline_templates()) add_variables(shared, *text);
  if (with_patches != nullptr) {
    shared.merge(with_patches->variables());
    for (const study::TextTemplate* text : job.spec.patch_templates()) add_variables(shared, *text);
    for (const study::PatchSpec& patch : job.spec.patches) {
      for (const study::BestRule* rule : patch.best_rules()) {
        for (const std::string& name : rule->by)
          shared.insert(at_place(rule->place, [&] { return job.items.variable(name); }));
      }
    }
  }
  const std::vector<study::PromptTemplate>& prompts = job.spec.prompts;
  std::vector<int64_t> first_prompts;
  std::vector<std::set<study::Variable>> used;
  for (const study::PromptTemplate& prompt : prompts) {
    // A job's prompts differ only in their last message.
    first_prompts.push_back(std::ranges::find(prompts, prompt.source(), &study::PromptTemplate::source) -
                            prompts.begin());
    used.push_back(shared);
    for (const study::TextTemplate* text : prompt.templates()) add_variables(used.back(), *text);
  }
  return {job.items, std::move(first_prompts), used};
}

// Of a swapped prompt, only the positions that line up have an activation to give.
std::vector<Target> targets_of(const ItemPlan& plan, int patch, const study::TokenSelector& selector,
                               int64_t seed) {
  std::vector<Target> targets = plan.text->resolve(selector, seed);
  const int first = plan.patches[patch].first_aligned.value_or(0);
  const auto is_early = [&](const Target& target) { return target.front() < first; };
  if (selector.kind == study::TokenSelector::Kind::onward)
    std::erase_if(targets[0], [&](int position) { return position < first; });
  if (selector.kind == study::TokenSelector::Kind::all) std::erase_if(targets, is_early);
  if (is_early(targets[0])) {
    throw InputError(
        "{}: position {} has no counterpart in the swapped prompt, which lines up from {} on; name a later "
        "token",
        selector.place, targets[0].front(), first);
  }
  return targets;
}

// A point of the grid, at each scale and window, and then its controls.
void add_point(std::vector<Cell>& cells, Cell cell, const study::PatchSpec& spec, bool has_controls,
               const std::vector<double>& scales, const std::vector<int>& windows) {
  const auto add_at = [&](const std::vector<double>& some_scales) {
    for (const double scale : some_scales) {
      for (const int window : windows) {
        cell.point.scale = scale;
        cell.point.window = window;
        cells.push_back(cell);
      }
    }
  };
  add_at(scales);
  if (!has_controls) return;
  cell.arm = Arm::self_control;
  if (spec.has_self_control) add_at({1});
  cell.arm = Arm::random_control;
  for (; cell.draw < spec.random_vectors; ++cell.draw) add_at(scales);
}

// The best cells of a screen bring heads of their own. A source's one layer must suit all that are patched.
std::vector<study::LayerSet> heads_of(const study::PatchSpec& patch, const arch::Architecture& model) {
  std::set<int> layers = reached_layers(patch, model.layers);
  const bool takes_best = patch.cells && patch.heads.means_all();
  const std::vector<study::LayerSet> heads =
      listed_heads(patch.heads, model, takes_best ? std::set{*layers.begin()} : layers);
  for (const study::SourceSpec& source : patch.sources) {
    if (!source.layer && !source.depth) continue;
    layers.insert(source.layer ? std::clamp(*source.layer, 0, model.layers - 1)
                               : layer_at(*source.depth, model.layers));
    width_in(layers, patch.site, model, source.place);
    if (!takes_best) listed_heads(patch.heads, model, layers);
  }
  return heads;
}

}  // namespace

struct CellPlanner::Grid {
  int patch;
  const study::PatchSpec& spec;
  bool has_controls = true;
  std::vector<Target> targets;
  std::vector<study::LayerSet> layer_sets;
  std::vector<study::LayerSet> head_sets;
  std::vector<double> scales;
  std::vector<int> windows;

  double count_cells() const {
    const int64_t controls = std::ssize(scales) * spec.random_vectors + (spec.has_self_control ? 1 : 0);
    const int64_t arms = std::ssize(scales) + (has_controls ? controls : 0);
    return 1.0 * std::ssize(targets) * std::ssize(layer_sets) * std::ssize(head_sets) * arms *
           std::ssize(windows);
  }

  // Tokens vary slowest, so that the cells which can share a batch are neighbours.
  void add_cells(std::vector<Cell>& cells) const {
    for (const Target& target : targets) {
      for (const study::LayerSet& layers : layer_sets) {
        for (const study::LayerSet& heads : head_sets) {
          const GridPoint point{.layers = layers, .heads = heads, .tokens = target, .patch = patch};
          add_point(cells, {.arm = Arm::patched, .point = point}, spec, has_controls, scales, windows);
        }
      }
    }
  }
};

CellPlanner::CellPlanner(const JobSetting& job, const JobKind& kind)
    : job_(job),
      kind_(kind),
      sources_(job),
      same_baseline_(find_alike(job, job.spec.held_patches().empty() ? nullptr : &sources_)),
      same_cells_(find_alike(job, &sources_)) {
  if (job.spec.focus) job.items.check(*job.spec.focus);
  for (const study::PatchSpec& patch : job.spec.patches) {
    layers_.push_back(listed_layers(patch.layers, job.model.architecture.layers));
    heads_.push_back(patch.site == Site::head ? heads_of(patch, job.model.architecture)
                                              : std::vector<study::LayerSet>(1));
  }
}

void CellPlanner::set_choices(const std::vector<store::ChoiceRecord>& choices) {
  choices_.emplace();
  for (const store::ChoiceRecord& each : choices)
    choices_->insert({{each.patch, each.selector, each.key, each.by}, each});
}

text::PromptText CellPlanner::text_of(int64_t item) const {
  text::PromptText text{.turns = fill_turns(job_.spec.prompts[job_.items.prompt_of(item)], job_.items, item),
                        .chat = job_.uses_chat()};
  if (!job_.spec.own->thinks_first()) text.prefill = fill_pieces(job_.spec.prefill, job_.items, item);
  return text;
}

ItemPrompt CellPlanner::prompt_of(int64_t item) const {
  const text::PromptText text = text_of(item);
  ItemPrompt prompt = at_place(job_.spec.prompts[job_.items.prompt_of(item)].place,
                               [&] { return ItemPrompt(*job_.model.encoder, text, job_.items, item); });
  if (job_.spec.focus) prompt.focus_on(*job_.spec.focus);
  return prompt;
}

std::map<std::string, std::string> CellPlanner::values_to_choose_by(const study::BestRule& rule,
                                                                    int64_t item) const {
  std::map<std::string, std::string> by;
  for (const std::string& name : rule.by) by[name] = job_.items.value(item, job_.items.variable(name));
  return by;
}

const store::ChoiceRecord& CellPlanner::choice(int patch, int selector, const char* key,
                                               const study::BestRule& rule, int64_t item) const {
  static const store::ChoiceRecord stand_in{.point = {.layers = {0}, .heads = {0}}};
  if (!choices_) return stand_in;
  const std::map<std::string, std::string> by = values_to_choose_by(rule, item);
  const auto found = choices_->find({patch, selector, key, by});
  if (found == choices_->end()) {
    throw InputError("{}: '{}' has no cell to rank at {}{}; add that to its patch and items", rule.place,
                     rule.job, job_.spec.patches[patch].tokens[selector].describe(),
                     by.empty() ? "" : " with this item's `by` values");
  }
  return found->second;
}

std::vector<CellPlanner::Grid> CellPlanner::grids_of(const ItemPlan& plan, int patch) const {
  const study::PatchSpec& spec = job_.spec.patches[patch];
  std::vector<Grid> grids;
  for (int selector = 0; selector < std::ssize(spec.tokens); ++selector) {
    const auto values = [&]<class Value>(const study::Sweep<Value>& sweep, const std::vector<Value>& listed,
                                         const char* key, Value GridPoint::* member) {
      return sweep.best
                 ? std::vector<Value>{choice(patch, selector, key, *sweep.best, plan.item).point.*member}
                 : listed;
    };
    Grid grid{.patch = patch, .spec = spec, .has_controls = job_.spec.only.has_controls};
    grid.layer_sets = values(spec.layers, layers_[patch], "layers", &GridPoint::layers);
    grid.head_sets = values(spec.heads, heads_[patch], "heads", &GridPoint::heads);
    grid.scales = values(spec.scales, spec.scales.values, "scales", &GridPoint::scale);
    grid.windows = values(spec.windows, spec.windows.values, "windows", &GridPoint::window);
    grid.targets = targets_of(plan, patch, spec.tokens[selector], job_.seed);
    if (spec.cells) {
      std::ranges::move(best_cells_of(plan, grid, selector), std::back_inserter(grids));
    } else {
      grids.push_back(std::move(grid));
    }
  }
  if (spec.cells && choices_ && grids.empty())
    throw InputError("{}: '{}' ranks none of this item's cells; give both jobs the same items and tokens",
                     spec.cells->place, spec.cells->job);
  return grids;
}

// A grid for each chosen cell that the item has.
std::vector<CellPlanner::Grid> CellPlanner::best_cells_of(const ItemPlan& plan, const Grid& whole,
                                                          int selector) const {
  std::vector<Grid> grids;
  if (!choices_) return grids;
  const auto [first, end] = choices_->equal_range(
      {whole.patch, selector, "cells", values_to_choose_by(*whole.spec.cells, plan.item)});
  for (const auto& [key, chosen] : std::ranges::subrange(first, end)) {
    const GridPoint& point = chosen.point;
    const Target target = point.tokens.empty() ? whole.targets[0] : Target{plan.length() + point.tokens[0]};
    if (!std::ranges::binary_search(whole.targets, target)) continue;
    grids.push_back({whole.patch,
                     whole.spec,
                     whole.has_controls,
                     {target},
                     {point.layers},
                     {point.heads},
                     whole.scales,
                     whole.windows});
  }
  return grids;
}

std::vector<CellPlanner::Grid> CellPlanner::swept_grids(const ItemPlan& plan) const {
  std::vector<Grid> grids;
  for (int patch = 0; patch < std::ssize(job_.spec.swept_patches()); ++patch) {
    if (job_.spec.only.has_patch(patch)) std::ranges::move(grids_of(plan, patch), std::back_inserter(grids));
  }
  return grids;
}

void CellPlanner::hold_patches(ItemPlan& plan) const {
  const auto swept = static_cast<int>(job_.spec.swept_patches().size());
  Hold hold;
  for (int index = swept; index < std::ssize(job_.spec.patches); ++index) {
    const std::vector<Grid> grids = grids_of(plan, index);
    if (grids.size() > 1 || grids[0].count_cells() > 1) {
      throw InputError(
          "{}: a held patch is one cell, and this has several. To hold them together, write "
          "layers = [[4, 5]], heads = [[1, 2]] or tokens = [{{ from = 0 }}], or give each its own entry",
          grids[0].spec.place);
    }
    std::vector<Cell> cells;
    grids[0].add_cells(cells);
    Patch patch = *plan.patch_of(cells[0]);
    sources_.check_layers(index, patch);
    const Digest identity = identity_of_held(patch, job_.model.architecture);
    hold.patches.push_back({std::move(patch), identity});
  }
  if (hold.patches.empty()) return;
  for (Patch& patch : std::span(plan.patches).first(swept))
    patch.source = Sources::under_edits(patch.source, hold, plan.length());
  plan.prompt.hold = std::make_shared<const Hold>(std::move(hold));
}

CellPlanner::Size CellPlanner::checked_size(const ItemPlan& plan, const std::vector<Grid>& grids) const {
  Size size{.cells = 1};
  for (const Grid& grid : grids) size.cells += grid.count_cells();
  size.rows = size.cells * plan.rows_per_cell;
  if (size.cells > most_cells_per_item || size.rows > std::numeric_limits<int32_t>::max()) {
    throw InputError("{}: one item may have {} cells and 2 billion rows; split the grid over several jobs",
                     job_.spec.place, format_count(most_cells_per_item));
  }
  return size;
}

// A cell that repeats another under the same name is dropped. Under another name, as with two windows that
// both cover the whole model, it stays as a copy.
void CellPlanner::identify_cells(ItemPlan& plan, const Digest& kind_identity) const {
  Hasher of_baseline = Hasher().add(job_.model.identity.of_results, kind_identity, plan.prompt.tokens);
  if (plan.prompt.hold) {
    for (const auto& [patch, identity] : plan.prompt.hold->patches)
      of_baseline.add(identity, patch.positions, patch.lasts_from.has_value());
  }
  const Digest baseline = of_baseline.digest();
  const int64_t first_with_cells = same_cells_(plan.item);
  const auto site_of = [&](const Cell& cell) {
    return cell.is_baseline() ? Site() : job_.spec.patches[cell.point.patch].site;
  };
  const auto name_of = [&](const Cell& cell) {
    return Hasher().add(cell.identity, site_of(cell), cell.point.layers, cell.point.window).digest();
  };
  std::set<Digest> repeated_names;
  std::pmr::monotonic_buffer_resource memory;
  std::pmr::unordered_map<Digest, int64_t, decltype([](const Digest& digest) { return digest.low; })>
      first_cells(plan.cells.size(), &memory);
  std::vector<Cell> kept;
  kept.reserve(plan.cells.size());
  const Hasher after_baseline = Hasher().add(baseline);
  Hasher hasher;  // one for all cells, since the master plans millions
  for (Cell& cell : plan.cells) {
    cell.identity = baseline;
    if (const std::optional<Patch> patch = plan.patch_of(cell)) {
      sources_.check_layers(cell.point.patch, *patch);
      hasher = after_baseline;
      hash_cell_patch(hasher, *patch, cell.arm, job_.model.architecture);
      cell.identity = hasher.digest();
    }
    const auto [first, is_new] = first_cells.try_emplace(cell.identity, std::ssize(kept));
    if (!is_new) {
      const bool has_origins_name = name_of(cell) == name_of(kept[first->second]);
      if (job_.spec.patches[cell.point.patch].skips_repeats || has_origins_name) continue;
      if (repeated_names.contains(name_of(cell))) continue;
      repeated_names.insert(name_of(cell));
    }
    cell.origin_item = cell.is_baseline() ? same_baseline_(plan.item) : first_with_cells;
    cell.origin_cell = first->second;
    cell.is_copy = cell.origin_item != plan.item || cell.origin_cell != std::ssize(kept);
    kept.push_back(std::move(cell));
  }
  plan.cells = std::move(kept);
}

std::pair<ItemPlan, Digest> CellPlanner::plan_baseline(int64_t item) const {
  const arch::Architecture& model = job_.model.architecture;
  ItemPlan plan{.item = item, .cells = {Cell()}, .model_layers = model.layers, .seed = job_.seed};
  if (job_.model.encoder) plan.text.emplace(prompt_of(item));
  if (plan.text) plan.prompt = {text::ids_of(plan.text->encoded().tokens), plan.text->cuts()};
  const auto [kind_identity, further_tokens] = kind_.prepare(plan);
  const std::string& place = job_.spec.prompts[job_.items.prompt_of(item)].place;
  if (plan.text) check_fits(model, plan.prompt.tokens, further_tokens, place);
  for (const Tokens& answer : plan.answers) check_fits(model, {std::ranges::max(answer)}, 0, place);
  for (int patch = 0; patch < std::ssize(job_.spec.patches); ++patch)
    plan.patches.push_back(sources_.patch_for(patch, plan, text_of(item)));
  hold_patches(plan);
  return {std::move(plan), kind_identity};
}

CellPlanner::Size CellPlanner::size_of(int64_t item) const {
  const ItemPlan plan = plan_baseline(item).first;
  return checked_size(plan, swept_grids(plan));
}

ItemPlan CellPlanner::plan(int64_t item) const {
  try {
    auto [plan, kind_identity] = plan_baseline(item);
    const std::vector<Grid> grids = swept_grids(plan);
    plan.cells.reserve(static_cast<size_t>(checked_size(plan, grids).cells));
    for (const Grid& grid : grids) grid.add_cells(plan.cells);
    if (std::ranges::any_of(job_.spec.patches, &study::PatchSpec::has_self_control))
      plan.self = Sources::aligned(plan.prompt, plan.first_patched());
    identify_cells(plan, kind_identity);
    plan.groups = kind_.group_rows(plan);
    return std::move(plan);
  } catch (const InputError& error) {
    throw InputError("{} [{}]", error.what(), job_.items.describe(item));
  }
}

}  // namespace patchsweep::jobs
