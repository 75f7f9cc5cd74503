#include "src/remote/model_files.h"

#include <algorithm>
#include <cctype>

#include "src/base/error.h"
#include "src/base/strings.h"
#include "src/io/shard_index.h"
#include "src/remote/hub.h"

namespace patchsweep::remote {
namespace {

constexpr const char* whole_weights = "model.safetensors";
constexpr const char* shard_index = "model.safetensors.index.json";

bool is_hub_id(std::string_view name) {
  const auto parts = split(name, '/');
  return parts.size() <= 2 && std::ranges::all_of(parts, [](std::string_view part) {
           return !part.empty() && part[0] != '.' && std::ranges::all_of(part, [](unsigned char letter) {
             return std::isalnum(letter) != 0 || letter == '-' || letter == '_' || letter == '.';
           });
         });
}

// transformers leaves no mark for some files that a model lacks, so these three stand for the rest.
bool has_text_files(const HubModel& model, bool offline) {
  const auto folder = model.snapshot();
  return folder && fs::exists(*folder / "config.json") && fs::exists(*folder / "tokenizer.json") &&
         (offline || fs::exists(*folder / "tokenizer_config.json") ||
          model.known_to_lack("tokenizer_config.json"));
}

void fetch_text_files(HubModel& model, const std::string& name) {
  // The files that stand for the rest come last, so that a broken-off download never looks whole.
  for (const char* file : {"generation_config.json", "chat_template.jinja", "special_tokens_map.json"})
    model.fetch(file);
  for (const char* file : {"config.json", "tokenizer.json"}) {
    if (!model.fetch(file))
      throw InputError("{} has no {}; save it with transformers' save_pretrained and name that folder", name,
                       file);
  }
  model.fetch("tokenizer_config.json");
}

void fetch_weights(HubModel& model, const std::string& name) {
  const fs::path folder = *model.snapshot();
  if (!fs::exists(folder / shard_index)) {
    if (fs::exists(folder / whole_weights)) return;
    model.fetch("generation_config.json");  // absent where only a tokenizer was cached
    if (model.fetch(whole_weights)) return;
    if (!model.fetch(shard_index)) {
      throw InputError(
          "{} has no safetensors weights; load it with transformers, call save_pretrained, and name that "
          "folder",
          name);
    }
  }
  for (const std::string& shard : io::read_shard_names(folder / shard_index)) {
    if (!model.fetch(shard))
      throw InputError("{} lists {} but does not have it; try another revision", name, shard);
  }
}

}  // namespace

ModelLocation locate_model(const ModelRequest& request) {
  const fs::path local = fs::absolute(request.relative_to / request.name);
  if (fs::is_directory(local)) return {.folder = local.lexically_normal()};
  if (!is_hub_id(request.name)) {
    throw InputError(
        "the model folder {} does not exist; name a folder or a Hub id such as openai-community/gpt2",
        local.lexically_normal().string());
  }
  const HubSettings settings = HubSettings::from_environment();
  HubModel model(settings, request.name, request.revision);
  if (request.refresh) model.refresh();
  if (!has_text_files(model, settings.offline)) fetch_text_files(model, request.name);
  if (request.with_weights) fetch_weights(model, request.name);
  model.remember_revision();
  return {.folder = fs::absolute(*model.snapshot()), .commit = model.snapshot()->filename()};
}

}  // namespace patchsweep::remote
