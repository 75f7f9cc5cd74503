#include "src/remote/model_files.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "src/base/error.h"
#include "src/io/edit_record.h"
#include "src/io/gguf.h"
#include "src/io/json.h"
#include "src/io/weight_files.h"
#include "src/remote/repository.h"

namespace patchsweep::remote {
namespace {

constexpr const char* adapter_config = "adapter_config.json";

// As in transformers, this file makes an adapter, whatever lies beside it.
bool is_adapter(Repository& repository) {
  const bool may_be_whole = repository.holds("config.json") && !repository.is_newest();
  return may_be_whole ? repository.fetch_if_reachable(adapter_config) : repository.fetch(adapter_config);
}

bool has_key(const Repository& repository, const char* file, const char* key) {
  return repository.holds(file) && io::has(io::read_json(repository.folder() / file), key);
}

// Only a model that also reads images has a processor, whose files stand beside the tokenizer's.
bool has_processor(const Repository& model) { return has_key(model, "config.json", "vision_config"); }

bool holds_template(const Repository& repository) {
  return repository.holds("chat_template.jinja") ||
         has_key(repository, "tokenizer_config.json", "chat_template") ||
         repository.holds("chat_template.json");
}

std::optional<UnknownFile> first_unknown(const Repository& repository,
                                         std::initializer_list<const char*> files) {
  for (const char* file : files) {
    if (repository.is_unknown(file)) return UnknownFile{repository.origin(), file};
  }
  return std::nullopt;
}

void refuse_if_unknown(const std::optional<UnknownFile>& file, std::string_view consequence) {
  if (!file) return;
  throw InputError(
      "the Hub cannot be asked, and the cache does not tell whether {} has {}, without which {}. Run "
      "'patchsweep fetch' where there is internet, or name the folder {} if you know that it is whole",
      file->origin.name, file->name, consequence, Repository(file->origin).folder().string());
}

// A model that is new to the cache must come whole. One that another tool left there may run without the Hub.
class OptionalFiles {
 public:
  OptionalFiles(Repository& repository, bool was_cached) : repository_(repository), was_cached_(was_cached) {}

  bool fetch(const std::string& file) const {
    return was_cached_ ? repository_.fetch_if_reachable(file) : repository_.fetch(file);
  }

  void fetch_tokenizer_settings() const {
    fetch("tokenizer_config.json");
    fetch("chat_template.jinja");
    if (!holds_template(repository_)) fetch("chat_template.json");
    fetch("special_tokens_map.json");
    if (!has_key(repository_, "tokenizer_config.json", "added_tokens_decoder")) fetch("added_tokens.json");
  }

 private:
  Repository& repository_;
  bool was_cached_;
};

void require_file(Repository& repository, const char* file) {
  if (repository.fetch(file)) return;
  throw InputError(
      "{} has no {}; save the model and its tokenizer with transformers' save_pretrained and name that "
      "folder. For a model in the GGUF format, download the file and name that",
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

ModelLocation locate_whole_model(Repository& model, bool needs_tokenizer) {
  if (const fs::path file = model.origin().name; !model.is_on_hub() && io::is_gguf(file))
    return {.files = {.folder = file, .tokenizer = file, .text_folder = file}, .named = model.origin()};
  const OptionalFiles optional(
      model, model.holds("config.json") && (model.holds("tokenizer.json") || !needs_tokenizer));
  require_file(model, "config.json");
  optional.fetch("generation_config.json");
  optional.fetch_tokenizer_settings();
  if (needs_tokenizer) {
    // This comes last, so that a download that broke off does not pass for a cached model.
    require_file(model, "tokenizer.json");
    refuse_if_unknown(first_unknown(model, {"tokenizer_config.json"}), "a text may get other tokens");
  }
  model.remember_new_revision();

  const fs::path folder = model.folder();
  ModelLocation location{
      .files = {.folder = folder, .tokenizer = folder / "tokenizer.json", .text_folder = folder},
      .named = model.origin(),
      .unknown_end_tokens = first_unknown(model, {"generation_config.json"})};
  if (model.is_newest()) location.newest.push_back(model.origin());
  if (!holds_template(model)) {
    location.unknown_template = first_unknown(model, {"chat_template.jinja", "tokenizer_config.json"});
    if (!location.unknown_template && has_processor(model))
      location.unknown_template = first_unknown(model, {"chat_template.json"});
  }
  return location;
}

Repository base_of(const Repository& adapter, const ModelRequest& request) {
  const auto open = [&](const std::string& name, const fs::path& start, const std::string& usual_revision) {
    return Repository(name, start, request.base_revision.value_or(usual_revision), request.kept,
                      request.must_reach_hub);
  };
  if (request.base) return open(*request.base, request.base_relative_to, "main");
  // transformers takes the whole model beside an adapter as its base in a folder, but not on the Hub.
  if (!adapter.is_on_hub() && adapter.holds("config.json") && adapter.holds_any(io::model_weight_files))
    return adapter;
  const fs::path file = adapter.folder() / adapter_config;
  const io::Json config = io::read_json(file);
  return io::reading_json(file.string(), [&] {
    const auto name = io::value_or<std::string>(config, "base_model_name_or_path", "");
    // PEFT looks for a relative folder from the working one.
    const fs::path start = fs::is_directory(name) ? fs::path() : request.relative_to;
    if (!Repository::could_name_one(name, start))
      throw InputError(
          "its base model {:?} is no folder here and no Hub id; name it with `base` under [model], or with "
          "--base",
          name);
    return open(name, start, io::value_or<std::string>(config, "revision", "main"));
  });
}

void fetch_adapter_weights(Repository& adapter) {
  const auto is_offered = [&](const char* file) { return adapter.offers(file); };
  if (!adapter.holds_any(io::adapter_weight_files) &&
      std::ranges::none_of(io::adapter_weight_files, is_offered))
    throw InputError(
        "{} has an adapter_config.json, but no {}. Restore the adapter's weights or, if the adapter was "
        "merged into the model, name a folder without that config",
        adapter.origin().name, io::adapter_weight_files[0]);
  fetch_weight_files(adapter, io::adapter_weight_files);
}

// A fine-tune often brings its own tokenizer or chat template. As with PEFT's AutoPeftModel, those count.
ModelLocation locate_adapter(Repository& adapter, const ModelRequest& request) {
  const OptionalFiles optional(adapter, adapter.holds_any(io::adapter_weight_files));
  optional.fetch_tokenizer_settings();
  const bool has_tokenizer = optional.fetch("tokenizer.json");
  fetch_adapter_weights(adapter);
  adapter.remember_new_revision();

  Repository base = base_of(adapter, request);
  ModelLocation location = at_place("the adapter's base model, which `base` under [model] can name", [&] {
    const bool is_elsewhere = base.folder() / "" != adapter.folder() / "";
    if (is_elsewhere && is_adapter(base))
      throw InputError("{} holds an adapter of its own; merge that one with PEFT's merge_and_unload first",
                       base.origin().name);
    return locate_whole_model(base, !has_tokenizer);
  });
  location.base = std::exchange(location.named, adapter.origin());
  if (adapter.is_newest()) location.newest.push_back(adapter.origin());
  location.files.adapter = adapter.folder();
  if (has_tokenizer) location.files.tokenizer = adapter.folder() / "tokenizer.json";
  if (adapter.holds("tokenizer_config.json")) location.files.text_folder = adapter.folder();
  if (holds_template(adapter)) {
    location.unknown_template.reset();
  } else if (!location.unknown_template) {
    location.unknown_template = first_unknown(adapter, {"chat_template.jinja", "tokenizer_config.json"});
  }
  return location;
}

ModelLocation locate_weights(Repository& repository, const ModelRequest& request) {
  return is_adapter(repository) ? locate_adapter(repository, request) : locate_whole_model(repository, true);
}

// An edit that was folded into the weights is an ordinary model.
bool is_exported_edit(const Repository& repository) {
  return !repository.is_on_hub() && repository.holds(io::edit_record_file) &&
         !io::read_edit_record(repository.folder()).is_folded;
}

Repository model_under(const Repository& edit, const ModelRequest& request) {
  const io::EditRecord record = io::read_edit_record(edit.folder());
  const auto open = [&](const std::string& name, const fs::path& start) {
    const std::string revision = record.model_commit.empty() || request.base ? "main" : record.model_commit;
    return Repository(name, start, request.base_revision.value_or(revision), request.kept,
                      request.must_reach_hub);
  };
  if (request.base) return open(*request.base, request.base_relative_to);
  if (edit.holds("config.json") || (edit.holds(adapter_config) && !record.is_also_adapter)) return edit;
  if (!record.model_commit.empty()) return open(record.model_name, {});
  if (!record.model_folder.empty() && fs::exists(edit.folder() / record.model_folder))
    return open(fs::canonical(edit.folder() / record.model_folder).string(), {});
  throw InputError(
      "the edit was made for the folder {:?}, which is no longer at the same place beside it; name that "
      "folder "
      "with `base` under [model], or with --base",
      record.model_name);
}

// If the edit was made for an adapter, `base` is where that adapter's own base is.
ModelLocation locate_edit(const Repository& edit, ModelRequest request) {
  Repository model = model_under(edit, request);
  const bool is_elsewhere = model.folder() / "" != edit.folder() / "";
  if (is_elsewhere && is_exported_edit(model))
    throw InputError("{} is an edit itself; name the model that this edit was made for", model.origin().name);
  request.base.reset();
  request.base_revision.reset();
  ModelLocation location =
      at_place("the model that the edit was made for", [&] { return locate_weights(model, request); });
  if (!location.base) location.base = location.named;
  location.named = edit.origin();
  location.files.edit = edit.folder();
  return location;
}

}  // namespace

void ModelLocation::check_template_is_known() const {
  refuse_if_unknown(unknown_template, "the prompts would lack the model's chat template");
}

void ModelLocation::check_end_tokens_are_known() const {
  refuse_if_unknown(unknown_end_tokens, "a reply may run past its end");
}

ModelLocation locate_model(const ModelRequest& request) {
  Repository repository(request.name, request.relative_to, request.revision, request.kept,
                        request.must_reach_hub);
  return is_exported_edit(repository) ? locate_edit(repository, request)
                                      : locate_weights(repository, request);
}

void fetch_weights(const ModelLocation& location) {
  Repository model(location.base.value_or(location.named));
  fetch_weight_files(model, io::model_weight_files);
  for (const Origin& origin : location.newest) Repository(origin).remember_revision();
}

void fetch_files_for_copy(const ModelLocation& location) {
  Repository model(location.base.value_or(location.named));
  for (const char* file :
       {"LICENSE", "LICENSE.txt", "LICENSE.md", "tokenizer.model", "vocab.json", "merges.txt"})
    model.fetch_if_reachable(file);
  if (!has_processor(model)) return;
  // transformers 5 keeps the settings for images in the first file, and transformers 4 in the second.
  model.fetch_if_reachable("processor_config.json");
  const bool has_settings = has_key(model, "processor_config.json", "image_processor");
  OptionalFiles(model, has_settings).fetch("preprocessor_config.json");
}

}  // namespace patchsweep::remote
