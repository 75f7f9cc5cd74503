#include "src/study/model_spec.h"

namespace patchsweep {
namespace {

ModelSpec model_named(const Setting& name, const fs::path& folder) {
  const bool is_in_working_folder = name.as_path(folder) == name.text();
  return {
      .name = name.text(), .relative_to = is_in_working_folder ? fs::path() : folder, .place = name.place()};
}

}  // namespace

ModelSpec parse_model(const Setting& setting, const fs::path& folder,
                      const std::optional<std::string>& replacement) {
  ModelSpec model{.name = replacement.value_or(""), .place = "--model"};
  if (setting.is<std::string>()) return replacement ? model : model_named(setting, folder);
  setting.allow_only({"name", "revision", "dtype", "template_args"});
  if (!replacement) {
    model = model_named(setting.require("name", "\"openai-community/gpt2\" under [model]"), folder);
    if (const Setting* revision = setting.find("revision")) model.revision = revision->text();
  }
  if (const Setting* dtype = setting.find("dtype"); dtype != nullptr && dtype->text() != "auto")
    model.dtype = dtype->one_of(dtype_names);
  if (const Setting* arguments = setting.find("template_args")) {
    arguments->entries();
    model.template_arguments = arguments->as_json();
  }
  return model;
}

}  // namespace patchsweep
