#pragma once

#include <optional>
#include <string>

#include "src/core/model_source.h"

namespace patchsweep::remote {

struct ModelLocation {
  ModelFiles files;
  std::string commit;  // empty for a local folder
  std::string hub_id;  // of `files.folder`; empty for a local one

  // These two are empty unless the model is an adapter.
  std::string base;
  std::string base_commit;
};

struct ModelRequest {
  std::string name;      // a Hub id, or a folder
  fs::path relative_to;  // where a relative folder starts
  std::string revision = "main";
  std::optional<std::string> base;  // of an adapter, in place of the one that it names
  fs::path base_relative_to;
  std::optional<std::string> base_revision;
  bool with_weights = true;  // an adapter's own are small, and always come
  bool refresh = false;      // ask the Hub for the revision's newest commit, even if one is cached
};

// Finds a model's files, and downloads those that are missing. The Hub is asked only about files of which the
// cache has neither a copy nor a mark that they do not exist.
ModelLocation locate_model(const ModelRequest& request);

// For a model that was located without them.
void fetch_weights(const ModelLocation& location);

}  // namespace patchsweep::remote
