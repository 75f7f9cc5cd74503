#pragma once

#include <span>

#include "src/remote/hub.h"

namespace patchsweep::remote {

// The files of one model or adapter, in a folder or on the Hub.
class Repository {
 public:
  // `name` is a folder, from `relative_to`, or else a Hub id.
  Repository(std::string name, const fs::path& relative_to, const std::string& revision, bool refresh);

  static bool could_name_one(const std::string& name, const fs::path& relative_to);

  const std::string& name() const { return name_; }
  bool is_on_hub() const { return hub_.has_value(); }

  // These two are known once a file has been asked for.
  fs::path folder() const;
  std::string commit() const;  // empty for a local folder

  // Without asking the Hub.
  bool holds(const std::string& file) const;
  bool holds_any(std::span<const char* const> files) const;

  // These two return false if there is no such file. Only the first downloads it.
  bool fetch(const std::string& file);
  bool offers(const std::string& file);

  // For a file that a model can do without. If the Hub cannot be asked, the cache has to do, as it does for
  // huggingface_hub, and the file is noted in `unknown_files`.
  bool fetch_if_reachable(const std::string& file);
  const std::vector<std::string>& unknown_files() const { return unknown_files_; }

  // Makes later launches take the revision to mean these files.
  void remember_revision() const;

 private:
  std::string name_;
  fs::path local_;
  std::optional<HubModel> hub_;
  bool is_reachable_ = true;
  std::vector<std::string> unknown_files_;
};

}  // namespace patchsweep::remote
