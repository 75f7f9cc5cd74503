#pragma once

#include <string>

#include "src/base/paths.h"

namespace patchsweep::remote {

// What huggingface_hub reads from the environment, with the same precedence.
struct HubSettings {
  std::string endpoint;
  fs::path cache;
  std::string token;
  bool offline = false;

  static HubSettings from_environment();
};

}  // namespace patchsweep::remote
