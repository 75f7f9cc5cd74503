#include "src/study/spec/model_spec.h"

#include "src/io/regex.h"

namespace patchsweep::study {
namespace {

ModelSpec model_named(const Setting& name, const fs::path& folder) {
  const bool is_in_working_folder = name.as_path(folder) == name.text();
  return {
      .name = name.text(), .relative_to = is_in_working_folder ? fs::path() : folder, .place = name.place()};
}

Endpoint parse_endpoint(const Setting& model) {
  Endpoint endpoint{.url = model.find("endpoint")->text()};
  while (endpoint.url.ends_with('/')) endpoint.url.pop_back();
  constexpr std::string_view route = "/chat/completions";
  if (endpoint.url.ends_with(route)) endpoint.url.resize(endpoint.url.size() - route.size());
  if (const Setting* name = model.find("api_key_env")) {
    static const io::Regex variable(R"(\A[A-Z_][A-Z0-9_]*\z)");
    if (!variable.finds(name->text()))
      name->fail("give the name of an environment variable, in capitals, and never the key itself");
    endpoint.key_variable = name->text();
  }
  if (const Setting* most = model.find("concurrency"))
    endpoint.concurrency = static_cast<int>(most->integer(1, 512));
  if (const Setting* retries = model.find("retries"))
    endpoint.retries = static_cast<int>(retries->integer(0, 100));
  if (const Setting* timeout = model.find("timeout")) endpoint.timeout_seconds = timeout->number(0.1, 86400);
  return endpoint;
}

}  // namespace

ModelSpec parse_model(const Setting& setting, const fs::path& folder,
                      const std::optional<std::string>& replacement) {
  ModelSpec model{.name = replacement.value_or(""), .place = "--model"};
  if (setting.is<std::string>()) return replacement ? model : model_named(setting, folder);
  const bool is_remote = setting.find("endpoint") != nullptr;
  if (is_remote) {
    setting.allow_only({"name", "endpoint", "api_key_env", "concurrency", "retries", "timeout"});
  } else {
    setting.allow_only({"name", "revision", "dtype", "template_args", "endpoint"});
  }
  if (!replacement) {
    model = model_named(setting.require("name", "\"openai-community/gpt2\" under [model]"), folder);
    if (const Setting* revision = setting.find("revision")) model.revision = revision->text();
  }
  if (is_remote) {
    model.endpoint = parse_endpoint(setting);
    model.place = setting.find("endpoint")->place();
  }
  if (const Setting* dtype = setting.find("dtype"); dtype != nullptr && dtype->text() != "auto")
    model.dtype = dtype->one_of(dtype_names);
  if (const Setting* arguments = setting.find("template_args")) {
    arguments->entries();
    model.template_arguments = arguments->as_json();
  }
  return model;
}

}  // namespace patchsweep::study
