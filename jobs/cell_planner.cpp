#include "jobs/cell_planner.h"

#include <algorithm>
#include <limits>
#include <memory_resource>
#include <unordered_map>

#include "src/base/strings.h"

namespace patchsweep {
namespace {

constexpr int64_t most_cells_per_item = 4'000'000;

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

// Where no norm follows a branch, what it computes is what it adds.
Site same_site(Site site, const Architecture& model) {
  if (model.norm_after) return site;
  return site == Site::mlp_added ? Site::mlp : site == Site::attn_added ? Site::attn : site;
}

// Items that agree on what reaches their cells have the same cells. Checks each template on the way.
FirstAlike find_alike(const JobSetting& job, bool with_patches) {
  const auto add_variables = [&](std::set<Variable>& used, const TextTemplate& text) {
    job.items.check(text);
    for (const std::string& name : text.variables()) used.insert(job.items.variable(name));
  };
  std::set<Variable> shared;
  for (const TextTemplate* text : job.spec.baseline_templates()) add_variables(shared, *text);
  if (with_patches) {
    for (const TextTemplate* text : job.spec.patch_templates()) add_variables(shared, *text);
    for (const PatchSpec& patch : job.spec.patches) {
      for (const BestRule* rule : patch.best_rules()) {
        for (const std::string& name : rule->by)
          shared.insert(at_place(rule->place, [&] { return job.items.variable(name); }));
      }
    }
  }
  const std::vector<TextTemplate>& prompts = job.spec.prompts;
  std::vector<int64_t> first_prompts;
  std::vector<std::set<Variable>> used;
  for (const TextTemplate& prompt : prompts) {
    first_prompts.push_back(std::ranges::find(prompts, prompt.source, &TextTemplate::source) -
                            prompts.begin());
    add_variables(used.emplace_back(shared), prompt);
  }
  return {job.items, std::move(first_prompts), used};
}

}  // namespace

std::vector<LayerSet> listed_layers(const Sweep<LayerSet>& sweep, int model_layers) {
  std::vector<LayerSet> sets = sweep.values;
  for (const LayerSet& set : sets) {
    for (const int layer : set) check_layer(layer, model_layers, sweep.place);
  }
  for (const std::vector<double>& depths : sweep.depths) {
    std::set<int> together;
    for (const double depth : depths) together.insert(layer_at(depth, model_layers));
    sets.emplace_back(together.begin(), together.end());
  }
  const bool means_all = sets.empty();
  for (int layer = 0; means_all && layer < model_layers; ++layer) sets.push_back({layer});
  return sets;
}

CellPlanner::CellPlanner(const JobSetting& job, const JobKind& kind)
    : job_(job), kind_(kind), same_baseline_(find_alike(job, false)), same_cells_(find_alike(job, true)) {
  if (job.spec.focus) job.items.check(*job.spec.focus);
  for (const PatchSpec& patch : job.spec.patches) {
    layers_.push_back(listed_layers(patch.layers, job.model.architecture.layers));
    if (patch.source.layer)
      check_layer(*patch.source.layer, job.model.architecture.layers, patch.source.place);
  }
}

void CellPlanner::set_choices(const std::vector<ChoiceRecord>& choices) {
  choices_.emplace();
  for (const ChoiceRecord& each : choices) (*choices_)[{each.patch, each.selector, each.key, each.by}] = each;
}

bool CellPlanner::uses_chat() const { return job_.spec.chat.value_or(job_.model.has_chat_template()); }

ItemPrompt CellPlanner::prompt_of(int64_t item) const {
  const TextTemplate& user = job_.spec.prompts[job_.items.prompt_of(item)];
  PromptText text{.user = fill_pieces(user, job_.items, item),
                  .prefill = fill_pieces(job_.spec.prefill, job_.items, item),
                  .chat = uses_chat()};
  if (job_.spec.system) text.system = fill_pieces(*job_.spec.system, job_.items, item);
  ItemPrompt prompt =
      at_place(user.place, [&] { return ItemPrompt(*job_.model.encoder, text, job_.items, item); });
  if (job_.spec.focus) prompt.focus_on(*job_.spec.focus);
  return prompt;
}

Patch CellPlanner::source_of(const PatchSpec& spec, int64_t item) const {
  const SourceSpec& source = spec.source;
  const PromptText text{
      .user = fill_pieces(source.prompt, job_.items, item),
      .chat = source.chat.value_or(source.has_own_chat ? job_.model.has_chat_template() : uses_chat())};
  const ItemPrompt prompt =
      at_place(source.place, [&] { return ItemPrompt(*job_.model.encoder, text, job_.items, item); });
  const Target target = prompt.resolve(source.token, job_.seed).front();
  if (target.size() > 1)
    throw InputError("{}: a source is read at one token; name just one", source.token.place);
  Patch patch{
      .site = spec.site,
      .source = ids_of(std::span(prompt.encoded().tokens).first(target[0] + 1)),
      .source_layer = source.depth ? layer_at(*source.depth, job_.model.architecture.layers) : source.layer};
  check_fits(patch.source, 0, source.place);
  return patch;
}

void CellPlanner::check_fits(const Tokens& tokens, int further_tokens, const std::string& place) const {
  const Architecture& model = job_.model.architecture;
  if (std::ssize(tokens) + further_tokens > model.context) {
    throw InputError("{}: the prompt has {}{}, past the model's context of {}; shorten {}", place,
                     format_count(std::ssize(tokens), "token"),
                     further_tokens > 0 ? fmt::format(" and the reply reads {} more", further_tokens) : "",
                     format_count(model.context), further_tokens > 0 ? "either" : "it");
  }
  if (const TokenId highest = std::ranges::max(tokens); highest >= model.vocabulary) {
    throw InputError(
        "{}: the tokenizer gives id {}, but the model has only {}; use the tokenizer that came with it",
        place, highest, format_count(model.vocabulary));
  }
}

const ChoiceRecord& CellPlanner::choice(int patch, int selector, const char* key, const BestRule& rule,
                                        int64_t item) const {
  static const ChoiceRecord stand_in{.layers = {0}};
  if (!choices_) return stand_in;
  std::map<std::string, std::string> by;
  for (const std::string& name : rule.by) by[name] = job_.items.value(item, job_.items.variable(name));
  const auto found = choices_->find({patch, selector, key, by});
  if (found == choices_->end()) {
    throw InputError("{}: '{}' has no cell to rank at {}{}; add that to its patch and items", rule.place,
                     rule.job, job_.spec.patches[patch].tokens[selector].describe(),
                     by.empty() ? "" : " with this item's `by` values");
  }
  return found->second;
}

// Tokens vary slowest, so that the cells which can share a batch are neighbours.
void CellPlanner::add_cells(ItemPlan& plan, int patch) const {
  const PatchSpec& spec = job_.spec.patches[patch];
  for (int selector = 0; selector < std::ssize(spec.tokens); ++selector) {
    const auto values = [&]<class Value>(const Sweep<Value>& sweep, const std::vector<Value>& listed,
                                         const char* key, Value ChoiceRecord::* member) {
      return sweep.best ? std::vector<Value>{choice(patch, selector, key, *sweep.best, plan.item).*member}
                        : listed;
    };
    const auto layer_sets = values(spec.layers, layers_[patch], "layers", &ChoiceRecord::layers);
    const auto scales = values(spec.scales, spec.scales.values, "scales", &ChoiceRecord::scale);
    const auto windows = values(spec.windows, spec.windows.values, "windows", &ChoiceRecord::window);
    const std::vector<Target> targets = plan.text->resolve(spec.tokens[selector], job_.seed);
    const double count =
        1.0 * std::ssize(targets) * std::ssize(layer_sets) * std::ssize(scales) * std::ssize(windows) +
        std::ssize(plan.cells);
    if (count > most_cells_per_item || count * plan.rows_per_cell > std::numeric_limits<int32_t>::max()) {
      throw InputError("{}: one item may have {} cells and 2 billion rows; split the grid over several jobs",
                       job_.spec.place, format_count(most_cells_per_item));
    }
    for (const Target& target : targets) {
      for (const LayerSet& layers : layer_sets) {
        for (const double scale : scales) {
          for (const int window : windows)
            plan.cells.push_back(
                {.patch = patch, .target = target, .layers = layers, .scale = scale, .window = window});
        }
      }
    }
  }
}

// A cell that repeats another under the same name is dropped. Under another name, as with two windows that
// both cover the whole model, it stays as a copy.
void CellPlanner::identify_cells(ItemPlan& plan, const Digest& kind_identity) const {
  const Digest baseline = Hasher().add(job_.model.identity, kind_identity, plan.prompt.tokens).digest();
  const int64_t first_with_cells = same_cells_(plan.item);
  const auto site_of = [&](const Cell& cell) {
    return cell.patch ? job_.spec.patches[*cell.patch].site : Site();
  };
  const auto name_of = [&](const Cell& cell) {
    return Hasher().add(cell.identity, site_of(cell), cell.layers, cell.window).digest();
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
      hasher = after_baseline;
      cell.identity =
          hasher
              .add(same_site(patch->site, job_.model.architecture), patch->layers, patch->positions,
                   patch->scale, patch->source, patch->source_layer.value_or(-1))
              .digest();
    }
    const auto [first, is_new] = first_cells.try_emplace(cell.identity, std::ssize(kept));
    if (!is_new &&
        (job_.spec.patches[*cell.patch].skips_repeats || name_of(cell) == name_of(kept[first->second]) ||
         !repeated_names.insert(name_of(cell)).second))
      continue;
    cell.origin_item = cell.patch ? first_with_cells : same_baseline_(plan.item);
    cell.origin_cell = first->second;
    cell.is_copy = cell.origin_item != plan.item || cell.origin_cell != std::ssize(kept);
    kept.push_back(std::move(cell));
  }
  plan.cells = std::move(kept);
}

ItemPlan CellPlanner::plan(int64_t item) const {
  try {
    ItemPlan plan{.item = item, .cells = {Cell()}, .model_layers = job_.model.architecture.layers};
    if (job_.model.encoder) plan.text.emplace(prompt_of(item));
    if (plan.text) plan.prompt = {ids_of(plan.text->encoded().tokens), plan.text->cuts()};
    const auto [kind_identity, further_tokens] = kind_.prepare(plan);
    const std::string& place = job_.spec.prompts[job_.items.prompt_of(item)].place;
    if (plan.text) check_fits(plan.prompt.tokens, further_tokens, place);
    for (const Tokens& answer : plan.answers) check_fits({std::ranges::max(answer)}, 0, place);
    for (const PatchSpec& patch : job_.spec.patches) {
      plan.patches.push_back(source_of(patch, item));
      add_cells(plan, static_cast<int>(plan.patches.size()) - 1);
    }
    identify_cells(plan, kind_identity);
    plan.groups = kind_.group_rows(plan);
    return plan;
  } catch (const InputError& error) {
    throw InputError("{} [{}]", error.what(), job_.items.describe(item));
  }
}

}  // namespace patchsweep
