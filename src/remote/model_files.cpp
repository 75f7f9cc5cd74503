#include "src/remote/model_files.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "src/base/log.h"
#include "src/io/json.h"
#include "src/io/weight_files.h"
#include "src/remote/repository.h"

namespace patchsweep::remote {
namespace {

constexpr const char* adapter_config = "adapter_config.json";

// A repository may hold an adapter beside a whole model. The model is then meant, unless the study names a
// base.
bool is_adapter(Repository& repository, bool has_base) {
  if (has_base) return repository.fetch(adapter_config);
  if (repository.holds("config.json") && repository.holds_any(io::model_weight_files)) {
    if (repository.holds(adapter_config))
      log_warning("{} holds a whole model, so the adapter beside it is not applied; to apply it, set `base`",
                  repository.name());
    return false;
  }
  if (repository.holds(adapter_config) && repository.holds_any(io::adapter_weight_files)) return true;
  const bool has_config = repository.fetch("config.json");
  if (!(has_config ? repository.fetch_if_reachable(adapter_config) : repository.fetch(adapter_config)))
    return false;
  return !has_config || std::ranges::none_of(io::model_weight_files,
                                             [&](const char* file) { return repository.offers(file); });
}

// A model that is new to the cache must come whole. One that another tool left there may run without the Hub.
class OptionalFiles {
 public:
  OptionalFiles(Repository& repository, bool was_cached) : repository_(repository), was_cached_(was_cached) {}

  bool fetch(const std::string& file) const {
    return was_cached_ ? repository_.fetch_if_reachable(file) : repository_.fetch(file);
  }

  void fetch_tokenizer_settings() const {
    const bool has_config = fetch("tokenizer_config.json");
    fetch("chat_template.jinja");
    fetch("special_tokens_map.json");
    const bool lists_tokens =
        has_config &&
        io::read_json(repository_.folder() / "tokenizer_config.json").contains("added_tokens_decoder");
    if (!lists_tokens) fetch("added_tokens.json");
  }

  void warn_of_unknown() const {
    std::vector<std::string> files = repository_.unknown_files();
    // transformers leaves no mark for most of the others, and they seldom matter.
    std::erase_if(files, [](const std::string& file) {
      return file != "chat_template.jinja" && file != "tokenizer_config.json" &&
             file != "generation_config.json";
    });
    if (files.empty()) return;
    log_warning(
        "the cache does not tell whether {} has {}, and the Hub cannot be asked, so its chat template or an "
        "end token "
        "may be missing; run 'patchsweep fetch' where there is internet",
        repository_.name(), fmt::join(files, " or "));
  }

 private:
  Repository& repository_;
  bool was_cached_;
};

void require_file(Repository& repository, const char* file) {
  if (repository.fetch(file)) return;
  throw InputError(
      "{} has no {}; save the model and its tokenizer with transformers' save_pretrained and name that "
      "folder. GGUF "
      "files can only be served, and used through a chat API",
      repository.is_on_hub() ? repository.name() : repository.folder().string(), file);
}

// A local folder's weights are checked when they are opened.
void fetch_weight_files(Repository& repository, std::span<const char* const> candidates) {
  if (!repository.is_on_hub()) return;
  // Cached safetensors need no question. Cached .bin files do, since safetensors would come first.
  const auto is_cached_safetensors = [&](const char* file) {
    return std::string_view(file).find(".safetensors") != std::string_view::npos && repository.holds(file);
  };
  const bool has_some = repository.holds_any(candidates);
  auto found = std::ranges::find_if(candidates, is_cached_safetensors);
  if (found == candidates.end())
    found = std::ranges::find_if(
        candidates, [&](const char* file) { return OptionalFiles(repository, has_some).fetch(file); });
  if (found == candidates.end()) {
    throw InputError("{} has none of {}; name the model's original, or serve this one and use a chat API",
                     repository.name(), fmt::join(candidates, ", "));
  }
  if (!io::is_shard_index(*found)) return;
  for (const std::string& shard : io::read_shard_names(repository.folder() / *found)) {
    if (!repository.fetch(shard))
      throw InputError("{} lists {} but does not have it; try another revision", repository.name(), shard);
  }
}

ModelLocation locate_whole_model(Repository& model, bool with_weights, bool needs_tokenizer) {
  const OptionalFiles optional(
      model, model.holds("config.json") && (model.holds("tokenizer.json") || !needs_tokenizer));
  require_file(model, "config.json");
  optional.fetch("generation_config.json");
  optional.fetch_tokenizer_settings();
  // This comes last, so that a download that broke off does not pass for a cached model.
  if (needs_tokenizer) require_file(model, "tokenizer.json");
  optional.warn_of_unknown();
  if (with_weights) fetch_weight_files(model, io::model_weight_files);
  model.remember_revision();
  const fs::path folder = model.folder();
  return {.files = {.folder = folder, .tokenizer = folder / "tokenizer.json", .text_folder = folder},
          .commit = model.commit(),
          .hub_id = model.is_on_hub() ? model.name() : ""};
}

Repository base_of(const Repository& adapter, const ModelRequest& request) {
  if (request.base)
    return {*request.base, request.base_relative_to, request.base_revision.value_or("main"), request.refresh};
  const fs::path file = adapter.folder() / adapter_config;
  const io::Json config = io::read_json(file);
  return io::reading_json(file.string(), [&]() -> Repository {
    const auto name = io::value_or<std::string>(config, "base_model_name_or_path", "");
    // PEFT looks for a relative folder from the working one.
    const fs::path start = fs::is_directory(name) ? fs::path() : request.relative_to;
    if (!Repository::could_name_one(name, start))
      throw InputError(
          "its base model {:?} is no folder here and no Hub id; name it with `base` under [model], or with "
          "--base",
          name);
    return {name, start,
            request.base_revision.value_or(io::value_or<std::string>(config, "revision", "main")),
            request.refresh};
  });
}

// A fine-tune often brings its own tokenizer or chat template. As with PEFT's AutoPeftModel, those count.
ModelLocation locate_adapter(Repository& adapter, const ModelRequest& request) {
  const OptionalFiles optional(adapter, adapter.holds_any(io::adapter_weight_files));
  optional.fetch_tokenizer_settings();
  const bool has_tokenizer = optional.fetch("tokenizer.json");
  fetch_weight_files(adapter, io::adapter_weight_files);
  optional.warn_of_unknown();
  adapter.remember_revision();

  Repository base = base_of(adapter, request);
  ModelLocation location = at_place("the adapter's base model, which `base` under [model] can name", [&] {
    return locate_whole_model(base, request.with_weights, !has_tokenizer);
  });
  location.base = base.is_on_hub() ? base.name() : base.folder().string();
  location.base_commit = location.commit;
  location.commit = adapter.commit();
  location.files.adapter = adapter.folder();
  if (has_tokenizer) location.files.tokenizer = adapter.folder() / "tokenizer.json";
  if (adapter.holds("tokenizer_config.json")) location.files.text_folder = adapter.folder();
  return location;
}

}  // namespace

void fetch_weights(const ModelLocation& location) {
  if (location.hub_id.empty()) return;
  Repository repository(location.hub_id, location.files.folder, location.files.folder.filename(), false);
  fetch_weight_files(repository, io::model_weight_files);
}

ModelLocation locate_model(const ModelRequest& request) {
  Repository repository(request.name, request.relative_to, request.revision, request.refresh);
  if (is_adapter(repository, request.base.has_value())) return locate_adapter(repository, request);
  return locate_whole_model(repository, request.with_weights, true);
}

}  // namespace patchsweep::remote
