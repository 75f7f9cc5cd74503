#include "src/text/chat/template_source.h"

#include "src/io/encoding.h"
#include "src/io/gguf.h"
#include "src/text/tokenizer/settings.h"

namespace patchsweep::text {
namespace {

// A config holds one template, or a list of named ones.
std::string default_template(const io::Json& templates) {
  if (!templates.is_array()) return templates;
  for (const io::Json& entry : templates) {
    if (entry.at("name") == "default") return entry.at("template");
  }
  throw InputError(
      "none of its chat templates is named 'default'; save the one to use as chat_template.jinja");
}

std::optional<TemplateSource> template_in(const fs::path& folder) {
  if (io::is_gguf(folder)) {
    const io::Json text = read_tokenizer_config(folder)["chat_template"];
    return text.is_string() ? std::optional(TemplateSource{folder, text}) : std::nullopt;
  }
  if (const fs::path file = folder / "chat_template.jinja"; fs::exists(file))
    return TemplateSource{file, io::read_text(file)};
  // The second is where transformers 4 saved the template of a model that also reads images.
  for (const fs::path& file : {folder / "tokenizer_config.json", folder / "chat_template.json"}) {
    const io::Json config = read_json_if_present(file);
    if (!io::has(config, "chat_template")) continue;
    return TemplateSource{
        file, io::reading_json(file.string(), [&] { return default_template(config["chat_template"]); })};
  }
  return std::nullopt;
}

}  // namespace

std::optional<TemplateSource> find_chat_template(const ModelFiles& files) {
  const std::optional<TemplateSource> own = files.adapter.empty() ? std::nullopt : template_in(files.adapter);
  return own ? own : template_in(files.folder);
}

}  // namespace patchsweep::text
