#include "src/remote/hub_settings.h"

#include "src/base/strings.h"
#include "src/io/encoding.h"
#include "src/io/regex.h"

namespace patchsweep::remote {
namespace {

// A leading ~ and $NAME are left as they are by a quoted or a container's setting. huggingface_hub expands
// them.
fs::path expanded(std::string path) {
  static const io::Regex variable(R"(\$(?:\w+|\{\w+\}))");
  if (path == "~" || path.starts_with("~/")) path.replace(0, 1, "${HOME}");
  if (!io::is_utf8(path)) return path;
  return variable.replace(path, [](std::string_view written) {
    const std::string name(written[1] == '{' ? written.substr(2, written.size() - 3) : written.substr(1));
    return environment_variable(name.c_str()).value_or(std::string(written));
  });
}

}  // namespace

HubSettings HubSettings::from_environment() {
  const auto either = [](const char* first, const char* second) {
    const auto value = environment_variable(first);
    return value ? value : environment_variable(second);
  };
  const fs::path home =
      expanded(environment_variable("HF_HOME").value_or(io::user_cache_folder() / "huggingface"));
  const std::string offline = lower(either("HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE").value_or(""));
  HubSettings settings{
      .endpoint = environment_variable("HF_ENDPOINT").value_or("https://huggingface.co"),
      .cache = expanded(either("HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE").value_or(home / "hub")),
      .token = either("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN").value_or(""),
      .offline = offline == "1" || offline == "on" || offline == "yes" || offline == "true"};
  const fs::path token_file = expanded(environment_variable("HF_TOKEN_PATH").value_or(home / "token"));
  if (std::error_code unreadable; settings.token.empty() && fs::exists(token_file, unreadable)) {
    settings.token = io::read_file(token_file);
  }
  settings.token = std::string(trim(settings.token));
  while (settings.endpoint.ends_with('/')) settings.endpoint.pop_back();
  return settings;
}

}  // namespace patchsweep::remote
