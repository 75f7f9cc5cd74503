#include "src/study/patch_spec.h"

#include <algorithm>

namespace patchsweep {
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
  } else {
    setting.allow_only({"text", "index", "occurrence", "random"});
    selector.span = TextTemplate::parse(setting.require("text", "\"{condition}\""));
    if (const Setting* index = setting.find("index"))
      selector.index = TextTemplate::parse(index->as_text(), index->place());
    if (const Setting* which = setting.find("occurrence"))
      selector.occurrence = static_cast<int>(which->integer(-farthest, farthest));
  }
  return selector;
}

BestRule parse_best(const Setting& setting) {
  setting.allow_only({"best", "by", "label", "target"});
  BestRule rule{.job = setting.require("best", "\"locate\"").text(), .place = setting.place()};
  if (const Setting* by = setting.find("by")) rule.by = by->texts();
  if (const Setting* label = setting.find("label")) rule.label = label->one_of(label_kinds);
  if (const Setting* target = setting.find("target")) rule.target = TextTemplate::parse(*target);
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

SourceSpec parse_source(const Setting& setting) {
  setting.allow_only({"prompt", "token", "chat", "layer", "depth"});
  SourceSpec source{.prompt = TextTemplate::parse(setting.require("prompt", "\"The patient is Male.\"")),
                    .token = parse_selector(setting.require("token", "\"Male\"")),
                    .place = setting.place()};
  source.has_own_chat = setting.find("chat") != nullptr;
  if (source.has_own_chat) source.chat = parse_chat(*setting.find("chat"));
  if (const Setting* layer = setting.find("layer"))
    source.layer = static_cast<int>(layer->integer(0, farthest));
  if (const Setting* depth = setting.find("depth")) source.depth = depth->number(0, 1);
  if (source.layer && source.depth) setting.fail("give a layer or a depth, not both");
  return source;
}

}  // namespace

std::vector<const TextTemplate*> TokenSelector::templates() const {
  std::vector<const TextTemplate*> all{&span, &index};
  for (const TokenSelector& member : members) std::ranges::copy(member.templates(), std::back_inserter(all));
  return all;
}

std::string TokenSelector::describe() const {
  switch (kind) {
    case Kind::all: return "any token";
    case Kind::position: return fmt::format("position {}", position);
    case Kind::random: return fmt::format("a random {} of the message", share);
    case Kind::span:
      return fmt::format("\"{}\"{}{}", span.source,
                         occurrence ? fmt::format(" (occurrence {})", *occurrence) : "",
                         index.source == "-1" ? "" : fmt::format(" (token {})", index.source));
    case Kind::together: break;
  }
  std::string joined;
  for (const TokenSelector& member : members) joined += (joined.empty() ? "[" : ", ") + member.describe();
  return joined + "]";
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

PatchSpec parse_patch(const Setting& setting) {
  setting.allow_only({"source", "site", "layers", "tokens", "scales", "windows", "skip_repeats"});
  PatchSpec patch{.site = setting.require("site", "\"mlp\"").one_of(site_names),
                  .source = parse_source(
                      setting.require("source", R"({ prompt = "The patient is Male.", token = "Male" })")),
                  .layers = parse_layers(setting.require("layers", "\"all\"")),
                  .tokens = parse_tokens(setting.require("tokens", "\"all\""))};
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

}  // namespace patchsweep
