#pragma once

#include "src/base/endpoint.h"
#include "src/core/dtype.h"
#include "src/core/model_source.h"
#include "src/io/files.h"
#include "src/study/toml/setting.h"

namespace patchsweep::study {

struct ModelSpec {
  std::string name;
  fs::path relative_to;
  std::string place;
  std::string revision = "main";
  std::optional<std::string> base;  // of an adapter, in place of the one that it names
  fs::path base_relative_to;
  std::optional<std::string> base_revision;
  LoadOptions load;
  std::optional<Dtype> dtype;             // unset: by the device
  std::string template_arguments = "{}";  // JSON
  std::optional<Endpoint> endpoint;       // set for a model behind a chat API
};

// `setting` is a name or a table. `replacement` takes the name's place, and is found from the working folder.
ModelSpec parse_model(const Setting& setting, const fs::path& folder,
                      const std::optional<std::string>& replacement = std::nullopt);

}  // namespace patchsweep::study
