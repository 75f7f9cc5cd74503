#include "jobs/plan/sources.h"

#include <algorithm>

#include "jobs/plan/model_bounds.h"

namespace patchsweep::jobs {
namespace {

std::shared_ptr<const Source> identified(Source source) {
  Hasher hasher;
  hasher.add(source.tokens_read, source.added.size());
  for (const auto* term : {&source.added, &source.subtracted}) {
    for (const Prompt& prompt : *term) hasher.add(prompt.tokens, prompt.cuts);
  }
  source.identity = hasher.digest();
  return std::make_shared<const Source>(std::move(source));
}

bool has_variable(const std::vector<study::Axis>& axes, const std::string& name) {
  return std::ranges::any_of(
      axes, [&](const study::Axis& axis) { return axis.table.find_loosely(name).has_value(); });
}

}  // namespace

Sources::Sources(const JobSetting& job) : job_(job) {
  for (size_t patch = 0; patch < job.spec.patches.size(); ++patch) {
    const study::SourceSpec& source = job.spec.patches[patch].source;
    if (source.layer) check_layer(*source.layer, job.model.architecture.layers, source.place);
    std::set<study::Variable> inherited;
    for (size_t term = 0; term < source.terms.size(); ++term) {
      for (const study::TextTemplate* text : source.terms[term].templates()) {
        for (const std::string& name : text->variables()) {
          if (has_variable(job.source_axes[patch][term], name)) continue;
          job.items.check({.place = text->place, .parts = {{name, true}}});
          inherited.insert(job.items.variable(name));
        }
      }
    }
    means_.push_back({{inherited.begin(), inherited.end()}});
  }
}

std::set<study::Variable> Sources::variables() const {
  std::set<study::Variable> all;
  for (const Mean& mean : means_) all.insert(mean.inherited.begin(), mean.inherited.end());
  return all;
}

std::shared_ptr<const Source> Sources::aligned(const Prompt& prompt, int first) {
  return identified({.added = {prompt}, .tokens_read = static_cast<int>(prompt.tokens.size()) - first});
}

Patch Sources::patch_for(int index, const ItemPlan& plan, const text::PromptText& text) const {
  const study::PatchSpec& spec = job_.spec.patches[index];
  const study::SourceSpec& source = spec.source;
  Patch patch{.site = spec.site,
              .operation = spec.operation,
              .source_layer = source.depth ? layer_at(*source.depth, plan.model_layers) : source.layer};
  if (spec.lasts) patch.lasts_from = plan.length();
  if (!source.swap.empty()) swap_into(patch, source, plan, text);
  if (!source.terms.empty()) {
    const bool chat = source.chat.value_or(source.has_own_chat ? job_.model.has_chat_template() : text.chat);
    patch.source = mean_for(index, plan.item, chat);
  }
  return patch;
}

std::shared_ptr<const Source> Sources::mean_for(int patch, int64_t item, bool chat) const {
  const Mean& mean = means_[patch];
  Row values;
  for (const study::Variable variable : mean.inherited) values.push_back(job_.items.text_for(item, variable));
  if (const auto found = mean.recent.find(values); found != mean.recent.end()) return found->second;
  constexpr size_t most_kept = 256;
  if (mean.recent.size() == most_kept) mean.recent.clear();
  Source source{.added = encode_term(patch, 0, values, chat)};
  if (job_.source_axes[patch].size() > 1) source.subtracted = encode_term(patch, 1, values, chat);
  return mean.recent[values] = identified(std::move(source));
}

std::vector<Prompt> Sources::encode_term(int patch, size_t term, const Row& inherited, bool chat) const {
  const study::SourceSpec& source = job_.spec.patches[patch].source;
  const study::SourcePrompts& spec = source.terms[term];
  std::vector<study::Axis> axes = job_.source_axes[patch][term];
  for (size_t i = 0; i < inherited.size(); ++i) {
    const std::string& name = job_.items.name_of(means_[patch].inherited[i]);
    if (!has_variable(axes, name)) axes.push_back({.name = name, .table = {{name}, {{inherited[i]}}}});
  }
  const study::Items items(std::ssize(spec.texts), std::move(axes));
  constexpr int64_t most_prompts = 100'000;
  if (items.size() > most_prompts)
    throw InputError("{}: a mean may have {} prompts; take a `sample`", source.place, most_prompts);
  for (const study::TextTemplate* text : spec.templates()) items.check(*text);

  std::vector<Prompt> prompts;
  for (int64_t item = 0; item < items.size(); ++item) {
    text::PromptText text{.user = fill_pieces(spec.texts[items.prompt_of(item)], items, item), .chat = chat};
    if (spec.system) text.system = fill_pieces(*spec.system, items, item);
    const ItemPrompt prompt =
        at_place(source.place, [&] { return ItemPrompt(*job_.model.encoder, text, items, item); });
    const Target target = prompt.resolve(spec.token, job_.seed).front();
    if (target.size() > 1)
      throw InputError("{}: a source is read at one token; name just one", spec.token.place);
    Prompt& read = prompts.emplace_back(text::ids_of(std::span(prompt.encoded().tokens).first(target[0] + 1)),
                                        prompt.cuts());
    std::erase_if(read.cuts, [&](int cut) { return cut > target[0]; });
    check_fits(job_.model.architecture, read.tokens, 0, source.place);
  }
  return prompts;
}

// The two prompts line up from their ends, back to where they first differ.
void Sources::swap_into(Patch& patch, const study::SourceSpec& spec, const ItemPlan& plan,
                        text::PromptText text) const {
  text::Pieces no_system;
  for (const auto& [name, other] : spec.swap) {
    const std::string& variable =
        job_.items.name_of(at_place(other.place, [&] { return job_.items.variable(name); }));
    bool is_used = false;
    for (text::Pieces* pieces : {text.system ? &*text.system : &no_system, &text.user, &text.prefill}) {
      for (text::TextPiece& piece : *pieces) {
        if (piece.variable != variable) continue;
        piece.text = job_.items.fill(other, plan.item);
        is_used = true;
      }
    }
    if (!is_used)
      throw InputError("{}: the prompt has no {{{}}} to swap; name a variable that it uses", other.place,
                       name);
  }
  const ItemPrompt swapped =
      at_place(spec.place, [&] { return ItemPrompt(*job_.model.encoder, text, job_.items, plan.item); });
  const Prompt prompt{text::ids_of(swapped.encoded().tokens), swapped.cuts()};
  check_fits(job_.model.architecture, prompt.tokens, 0, spec.place);
  const auto [own, theirs] = std::ranges::mismatch(plan.prompt.tokens, prompt.tokens);
  const auto shared =
      static_cast<int>(std::min(plan.prompt.tokens.end() - own, prompt.tokens.end() - theirs));
  if (shared == 0)
    throw InputError("{}: the swap changes no token, or only adds some at the end; give it another text",
                     spec.place);
  patch.source = aligned(prompt, swapped.encoded().length() - shared);
  patch.first_aligned = plan.length() - shared;
}

}  // namespace patchsweep::jobs
