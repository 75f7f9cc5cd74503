#include "src/study/spec/model_spec.h"

#include <algorithm>

#include "src/io/json.h"
#include "src/io/regex.h"

namespace patchsweep::study {
namespace {

// Where a model's relative folder starts.
fs::path start_of(const Setting& name, const fs::path& folder) {
  const bool is_in_working_folder = name.as_path(folder) == name.text();
  return is_in_working_folder ? fs::path() : folder;
}

ModelSpec model_named(const Setting& name, const fs::path& folder) {
  return {.name = name.text(), .relative_to = start_of(name, folder), .place = name.place()};
}

std::vector<std::string> parse_omitted(const Setting& setting) {
  static const std::vector<std::string> fields{"temperature",        "top_p", "top_k", "min_p",
                                               "repetition_penalty", "seed",  "stop",  "max_tokens"};
  if (setting.is<Setting::List>() && setting.children.empty()) return {};
  std::vector<std::string> omitted = setting.texts();
  for (const std::string& name : omitted) {
    if (std::ranges::count(fields, name) == 0)
      setting.fail("'{}' is no field that a request can do without; {}", name, suggest(name, fields));
  }
  std::ranges::sort(omitted);
  omitted.erase(std::ranges::unique(omitted).begin(), omitted.end());
  return omitted;
}

std::string parse_extra_body(const Setting& setting) {
  for (const Setting& field : setting.entries()) {
    if (field.key == "model" || field.key == "messages" || field.key == "stream" || field.key == "n")
      field.fail("patchsweep has to decide this field itself; remove it");
  }
  // Reading it again sorts the keys, so that their order in the study is no part of a run's identity.
  return io::parse_json(setting.as_json()).dump();
}

Endpoint parse_endpoint(const Setting& model) {
  const std::string& address = model.find("endpoint")->text();
  const size_t query_start = std::min(address.find('?'), address.size());
  Endpoint endpoint{.url = address.substr(0, query_start), .query = address.substr(query_start)};
  while (endpoint.url.ends_with('/')) endpoint.url.pop_back();
  constexpr std::string_view route = "/chat/completions";
  if (endpoint.url.ends_with(route)) endpoint.url.resize(endpoint.url.size() - route.size());
  if (const Setting* name = model.find("api_key_env")) {
    static const io::Regex variable(R"(\A[A-Z_][A-Z0-9_]*\z)");
    if (!variable.finds(name->text()))
      name->fail("give the name of an environment variable, in capitals, and never the key itself");
    endpoint.key_variable = name->text();
  }
  if (const Setting* header = model.find("api_key_header")) {
    static const io::Regex header_name(R"(\A[A-Za-z][A-Za-z-]{0,39}\z)");
    if (!header_name.finds(header->text()))
      header->fail("give the name of a header, such as api-key or Authorization");
    endpoint.key_header = header->text();
  }
  if (const Setting* omit = model.find("omit")) endpoint.omitted = parse_omitted(*omit);
  if (const Setting* extra = model.find("extra_body")) endpoint.extra_body = parse_extra_body(*extra);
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
    setting.allow_only({"name", "endpoint", "api_key_env", "api_key_header", "concurrency", "retries",
                        "timeout", "omit", "extra_body"});
  } else {
    setting.allow_only({"name", "revision", "base", "base_revision", "dtype", "quantize", "long_rope",
                        "template_args", "endpoint"});
  }
  if (!replacement) {
    model = model_named(setting.require("name", "\"openai-community/gpt2\" under [model]"), folder);
    if (const Setting* revision = setting.find("revision")) model.revision = revision->text();
  }
  if (is_remote) {
    model.endpoint = parse_endpoint(setting);
    model.place = setting.find("endpoint")->place();
  }
  if (const Setting* base = setting.find("base")) {
    model.base = base->text();
    model.base_relative_to = start_of(*base, folder);
  }
  if (const Setting* revision = setting.find("base_revision")) model.base_revision = revision->text();
  if (const Setting* quantize = setting.find("quantize"); quantize != nullptr && quantize->text() != "none")
    model.load.quantize = quantize->one_of(four_bit_names);
  if (const Setting* long_rope = setting.find("long_rope")) model.load.uses_long_rope = long_rope->boolean();
  if (const Setting* dtype = setting.find("dtype"); dtype != nullptr && dtype->text() != "auto")
    model.dtype = dtype->one_of(dtype_names);
  if (const Setting* arguments = setting.find("template_args")) {
    arguments->entries();
    model.template_arguments = arguments->as_json();
  }
  return model;
}

}  // namespace patchsweep::study
