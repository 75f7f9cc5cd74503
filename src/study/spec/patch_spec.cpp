#include "src/study/spec/patch_spec.h"

#include <algorithm>

#include "src/core/grid_point.h"

namespace patchsweep::study {
namespace {

constexpr int farthest = 1 << 24;

bool says_all(const Setting& setting) { return setting.is<std::string>() && setting.text() == "all"; }

TokenSelector parse_selector(const Setting& setting) {
  using Kind = TokenSelector::Kind;
  TokenSelector selector{
      .kind = Kind::span, .place = setting.place(), .index = TextTemplate::parse("-1", setting.place())};
  if (setting.is<Setting::List>()) {
    selector.kind = Kind::together;
    for (const Setting& member : setting.elements()) selector.members.push_back(parse_selector(member));
  } else if (setting.is<std::string>()) {
    selector.span = TextTemplate::parse(setting);
  } else if (!setting.is<Setting::Table>()) {
    selector.kind = Kind::position;
    selector.position = static_cast<int>(setting.integer(-farthest, farthest));
  } else if (const Setting* share = setting.find("random")) {
    setting.allow_only({"random"});
    selector.kind = Kind::random;
    selector.share = share->number(0, 1);
    if (selector.share == 0) share->fail("a share of 0 would patch nothing; raise it");
  } else if (const Setting* start = setting.find("from")) {
    setting.allow_only({"from"});
    selector.kind = Kind::onward;
    selector.members = {parse_selector(*start)};
  } else {
    setting.allow_only({"text", "index", "occurrence", "random", "from"});
    selector.span = TextTemplate::parse(setting.require("text", "\"{condition}\""));
    if (const Setting* index = setting.find("index"))
      selector.index = TextTemplate::parse(index->as_text(), index->place());
    if (const Setting* which = setting.find("occurrence"))
      selector.occurrence = static_cast<int>(which->integer(-farthest, farthest));
  }
  return selector;
}

BestRule parse_best(const Setting& setting) {
  setting.allow_only({"best", "by", "label", "target", "where"});
  BestRule rule{.job = setting.require("best", "\"locate\"").text(), .place = setting.place()};
  if (const Setting* by = setting.find("by")) rule.by = by->texts();
  if (const Setting* label = setting.find("label")) rule.label = label->one_of(measure::label_kinds);
  if (const Setting* target = setting.find("target")) rule.target = TextTemplate::parse(*target);
  if (const Setting* where = setting.find("where")) rule.where = *where;
  return rule;
}

template <class Parse>
auto parse_sweep(const Setting& setting, const Parse& parse_value) {
  Sweep<decltype(parse_value(setting))> sweep{.place = setting.place()};
  if (setting.is<Setting::Table>()) {
    sweep.best = parse_best(setting);
    return sweep;
  }
  for (const Setting& element : setting.elements()) sweep.values.push_back(parse_value(element));
  return sweep;
}

Sweep<LayerSet> parse_depths(const Setting& setting) {
  setting.allow_only({"depths"});
  Sweep<LayerSet> sweep{.place = setting.place()};
  for (const Setting& together : setting.find("depths")->elements()) {
    std::vector<double>& depths = sweep.depths.emplace_back();
    for (const Setting& depth : together.elements()) depths.push_back(depth.number(0, 1));
  }
  return sweep;
}

// Lays what `setting` gives over `prompts`.
SourcePrompts parse_term(const Setting& setting, const fs::path& folder, SourcePrompts prompts) {
  if (const Setting* texts = setting.find("prompt")) {
    prompts.texts.clear();
    for (const Setting& text : texts->elements()) prompts.texts.push_back(TextTemplate::load(text, folder));
  }
  if (const Setting* system = setting.find("system")) prompts.system = TextTemplate::load(*system, folder);
  if (const Setting* token = setting.find("token")) prompts.token = parse_selector(*token);
  for (const AxisSpec& axis : parse_axes(setting, folder)) {
    if (axis.job)
      throw InputError("{}: a source cannot take a job's rows; export them to a file", axis.place());
    std::erase_if(prompts.axes, [&](const AxisSpec& other) { return other.name() == axis.name(); });
    prompts.axes.push_back(axis);
  }
  std::ranges::sort(prompts.axes, {}, &AxisSpec::name);  // so that the order of keys cannot change a sum
  return prompts;
}

SourceSpec parse_source(const Setting& setting, const fs::path& folder) {
  setting.allow_only(
      {"prompt", "token", "chat", "layer", "depth", "system", "vars", "tables", "minus", "swap"});
  SourceSpec source{.place = setting.place()};
  if (const Setting* swap = setting.find("swap")) {
    setting.allow_only({"swap", "layer", "depth"});
    for (const Setting& entry : swap->entries()) source.swap[entry.key] = TextTemplate::parse(entry);
    if (source.swap.empty())
      swap->fail(R"(name a variable and its other text, such as {{ who = "{{other}}" }})");
  } else {
    setting.require("prompt", "\"The patient is Male.\"");
    setting.require("token", "\"Male\"");
    source.terms = {parse_term(setting, folder, {})};
  }
  if (const Setting* minus = setting.find("minus")) {
    minus->allow_only({"prompt", "token", "system", "vars", "tables"});
    source.terms.push_back(parse_term(*minus, folder, source.terms[0]));
  }
  source.has_own_chat = setting.find("chat") != nullptr;
  if (source.has_own_chat) source.chat = parse_chat(*setting.find("chat"));
  if (const Setting* layer = setting.find("layer"))
    source.layer = static_cast<int>(layer->integer(0, farthest));
  if (const Setting* depth = setting.find("depth")) source.depth = depth->number(0, 1);
  if (source.layer && source.depth) setting.fail("give a layer or a depth, not both");
  return source;
}

void parse_controls(const Setting& setting, PatchSpec& patch) {
  enum class Control { self, random };
  constexpr Names<Control, 2> control_names{
      "control", {control_name(Arm::self_control), control_name(Arm::random_control)}};
  const Setting* controls = setting.find("controls");
  const bool has_none = controls == nullptr || (controls->is<Setting::List>() && controls->children.empty());
  for (const Setting& control : has_none ? std::vector<Setting>() : controls->elements()) {
    if (control.one_of(control_names) == Control::self) {
      patch.has_self_control = true;
    } else if (patch.operation == Operation::zero) {
      control.fail("'zero' has no source whose norm a random vector could take; remove this control");
    } else {
      const Setting* count = setting.find("random_vectors");
      patch.random_vectors = count == nullptr ? 1 : static_cast<int>(count->integer(1, 10'000));
    }
  }
}

}  // namespace

std::vector<const TextTemplate*> TokenSelector::templates() const {
  std::vector<const TextTemplate*> all{&span, &index};
  for (const TokenSelector& member : members) std::ranges::copy(member.templates(), std::back_inserter(all));
  return all;
}

std::string TokenSelector::stored_id() const {
  switch (kind) {
    case Kind::all: return "any token";
    case Kind::position: return fmt::format("position {}", position);
    case Kind::random: return fmt::format("a random {} of the message", share);
    case Kind::span:
      return fmt::format("\"{}\"{}{}", span.source,
                         occurrence ? fmt::format(" (occurrence {})", *occurrence) : "",
                         index.source == "-1" ? "" : fmt::format(" (token {})", index.source));
    case Kind::onward: return fmt::format("all from {} on", members[0].stored_id());
    case Kind::together: break;
  }
  std::string joined;
  for (const TokenSelector& member : members) joined += (joined.empty() ? "[" : ", ") + member.stored_id();
  return joined + "]";
}

Digest BestRule::identity() const {
  std::vector<std::string> conditions;
  for (const Setting& condition : where ? where->entries() : std::vector<Setting>())
    conditions.push_back(condition.key + condition.as_json());
  std::ranges::sort(conditions);
  return Hasher()
      .add(job, by, label ? measure::label_kinds.of(*label) : "", target ? target->source : "", conditions)
      .digest();
}

std::vector<const TextTemplate*> SourcePrompts::templates() const {
  std::vector<const TextTemplate*> all = token.templates();
  for (const TextTemplate& text : texts) all.push_back(&text);
  if (system) all.push_back(&*system);
  return all;
}

std::vector<const BestRule*> PatchSpec::best_rules() const {
  std::vector<const BestRule*> rules;
  for (const auto* rule : {&layers.best, &scales.best, &windows.best}) {
    if (*rule) rules.push_back(&**rule);
  }
  return rules;
}

std::optional<bool> parse_chat(const Setting& setting) {
  if (setting.is<std::string>() && setting.text() == "auto") return std::nullopt;
  return setting.boolean();
}

Sweep<LayerSet> parse_layers(const Setting& setting) {
  if (setting.is<Setting::Table>() && setting.find("depths") != nullptr) return parse_depths(setting);
  if (says_all(setting)) return {.place = setting.place()};
  if (setting.is<std::string>()) setting.fail("write \"all\", or a list of layers such as [0, 4, 8]");
  return parse_sweep(setting, [](const Setting& element) {
    LayerSet layers;
    for (const Setting& layer : element.elements()) {
      layers.push_back(static_cast<int>(layer.integer(-farthest, farthest)));
    }
    std::ranges::sort(layers);
    layers.erase(std::unique(layers.begin(), layers.end()), layers.end());
    return layers;
  });
}

std::vector<TokenSelector> parse_tokens(const Setting& setting) {
  if (says_all(setting)) return {{.place = setting.place()}};
  std::vector<TokenSelector> selectors;
  for (const Setting& element : setting.elements()) selectors.push_back(parse_selector(element));
  return selectors;
}

PatchSpec parse_patch(const Setting& setting, const fs::path& folder) {
  setting.allow_only({"source", "site", "layers", "tokens", "scales", "windows", "skip_repeats", "operation",
                      "through_generation", "controls", "random_vectors"});
  PatchSpec patch{.site = setting.require("site", "\"mlp\"").one_of(site_names)};
  if (const Setting* operation = setting.find("operation"))
    patch.operation = operation->one_of(operation_names);
  if (patch.operation != Operation::zero) {
    patch.source = parse_source(
        setting.require("source", R"({ prompt = "The patient is Male.", token = "Male" })"), folder);
  } else if (setting.find("source") != nullptr || setting.find("scales") != nullptr) {
    setting.fail("'zero' takes no source and no scales; remove them");
  }
  patch.layers = parse_layers(setting.require("layers", "\"all\""));
  patch.tokens = parse_tokens(setting.require("tokens", "\"all\""));
  if (const Setting* lasts = setting.find("through_generation")) {
    patch.lasts = lasts->boolean();
    if (patch.lasts && !patch.source.swap.empty())
      lasts->fail("a swapped prompt has no activations for the reply's tokens; remove this, or use a mean");
  }
  parse_controls(setting, patch);
  if (const Setting* scales = setting.find("scales")) {
    patch.scales = parse_sweep(
        *scales, [](const Setting& scale) { return scale.number(-1e38, 1e38) + 0.0; });  // -0 becomes 0
  }
  if (const Setting* windows = setting.find("windows")) {
    patch.windows = parse_sweep(
        *windows, [](const Setting& window) { return static_cast<int>(window.integer(0, farthest)); });
  }
  if (const Setting* skips = setting.find("skip_repeats")) patch.skips_repeats = skips->boolean();
  return patch;
}

}  // namespace patchsweep::study
