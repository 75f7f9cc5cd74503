#pragma once

#include <string>

#include "src/io/files.h"

namespace patchsweep::remote {

struct ModelLocation {
  fs::path folder;
  std::string commit;  // empty for a local folder
};

struct ModelRequest {
  std::string name;      // a Hub id, or a folder
  fs::path relative_to;  // where a relative folder starts
  std::string revision = "main";
  bool with_weights = true;
  bool refresh = false;  // ask the Hub for the revision's newest commit, even if one is cached
};

// Finds a model's files, and downloads those that are missing. A cached model causes no request.
ModelLocation locate_model(const ModelRequest& request);

}  // namespace patchsweep::remote
