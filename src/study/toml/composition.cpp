#include "src/study/toml/composition.h"

#include <algorithm>

#include "src/base/strings.h"
#include "src/io/encoding.h"

namespace patchsweep::study {
namespace {

std::vector<std::string> keys_of(const Setting* table) {
  std::vector<std::string> keys;
  if (table != nullptr) std::ranges::transform(table->entries(), std::back_inserter(keys), &Setting::key);
  return keys;
}

void put(Setting& table, Setting entry) {
  const auto found = std::ranges::find(table.children, entry.key, &Setting::key);
  (found == table.children.end() ? table.children.emplace_back() : *found) = std::move(entry);
}

// Tables merge, but for the entries of [shared], each of which is one value.
void lay_over(Setting& table, const Setting& layer) {
  for (const Setting& entry : layer.children) {
    const auto found = std::ranges::find(table.children, entry.key, &Setting::key);
    const bool merges = found != table.children.end() && found->is<Setting::Table>() &&
                        entry.is<Setting::Table>() && table.path != "shared";
    if (merges) {
      lay_over(*found, entry);
    } else {
      put(table, entry);
    }
  }
}

Setting take(Setting& table, const std::string& key) {
  const Setting* found = table.find(key);
  Setting taken = found == nullptr ? Setting{.key = key} : *found;
  std::erase_if(table.children, [&](const Setting& entry) { return entry.key == key; });
  return taken;
}

// Counts what it makes, since entries that use one another can multiply.
class Expander {
 public:
  explicit Expander(const Setting& shared) : shared_(shared) {}

  void expand(Setting& setting) {
    if (++made_ > most_made)
      setting.fail("`use` makes more than {} values; put long lists in a table", format_count(most_made));
    for (Setting& child : setting.children) expand(child);
    if (!setting.is<Setting::Table>() || setting.find("use") == nullptr) return;
    const Setting use = take(setting, "use");
    Setting used = expanded_entry(use);
    if (!setting.children.empty() && !used.is<Setting::Table>())
      use.fail("shared.{} is no table, so no other key can stand beside `use`", use.text());
    for (Setting& own : setting.children) put(used, std::move(own));
    if (used.is<Setting::Table>()) {
      used.path = setting.path;
      used.source = setting.source;
    }
    used.key = setting.key;
    setting = std::move(used);
  }

 private:
  Setting expanded_entry(const Setting& use) {
    const std::string& name = use.text();
    const Setting* entry = shared_.find(name);
    if (entry == nullptr) use.fail("[shared] has no '{}'; {}", name, suggest(name, keys_of(&shared_)));
    if (std::ranges::count(open_, name) > 0) use.fail("shared.{} uses itself; break the circle", name);
    if (open_.size() == deepest) use.fail("`use` is nested more than {} deep; flatten it", open_.size());
    open_.push_back(name);
    Setting copy = *entry;
    expand(copy);
    open_.pop_back();
    return copy;
  }

  static constexpr size_t deepest = 100;
  static constexpr int64_t most_made = 5'000'000;
  const Setting& shared_;
  std::vector<std::string> open_;
  int64_t made_ = 0;
};

bool is_called(const std::string& model, const std::string& hub_id) {
  const std::string id = lower(hub_id);
  const std::string path = lower(model);
  return std::ranges::any_of(split(path, '/'), [&](std::string_view part) {
    return part == id.substr(id.find('/') + 1) || part == "models--" + replace_all(id, "/", "--");
  });
}

}  // namespace

std::vector<std::string> presets_for_model(const Setting& study, const std::string& model) {
  std::vector<std::string> names;
  for (const std::string& name : keys_of(study.find("presets"))) {
    const Setting* models = study.find("presets")->find(name)->find("models");
    if (models != nullptr && std::ranges::any_of(models->texts(), std::bind_front(is_called, model)))
      names.push_back(name);
  }
  return names;
}

bool has_preset(const Setting& study, const std::string& name) {
  return std::ranges::count(keys_of(study.find("presets")), name) > 0;
}

Setting compose(Setting study, const std::vector<std::string>& presets,
                const std::vector<std::string>& overrides) {
  const Setting known = take(study, "presets");
  for (const std::string& name : presets) {
    if (known.find(name) == nullptr)
      study.fail("the study has no [presets.{}]{}", name,
                 known.entries().empty() ? "; add one" : "; " + suggest(name, keys_of(&known)));
    Setting layer = *known.find(name);
    take(layer, "models");
    if (const Setting* shared = layer.find("shared")) shared->allow_only(keys_of(study.find("shared")));
    lay_over(study, layer);
  }
  const std::vector<std::string> shared_names = keys_of(study.find("shared"));
  const auto is_shared = [](const std::string& assignment) {
    return trim(assignment).starts_with("shared.");
  };
  for (const std::string& assignment : overrides) {
    if (!io::is_utf8(assignment))
      throw InputError("--set: a value is not UTF-8; check the terminal's encoding");
    if (is_shared(assignment)) apply_override(study, assignment);
  }
  const Setting shared = take(study, "shared");
  shared.allow_only(shared_names);
  // Without [shared], `use` is a name like any other.
  if (!shared_names.empty()) Expander(shared).expand(study);
  for (const std::string& assignment : overrides) {
    if (!is_shared(assignment)) apply_override(study, assignment);
  }
  if (!shared_names.empty()) Expander(shared).expand(study);
  return study;
}

}  // namespace patchsweep::study
