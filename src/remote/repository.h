#pragma once

#include <set>
#include <span>

#include "src/remote/hub.h"
#include "src/remote/origin.h"

namespace patchsweep::remote {

// The files of one model or adapter, in a folder or on the Hub.
class Repository {
 public:
  // `name` is a folder or a GGUF file, from `relative_to`, or else a Hub id. Its revision means the commit in
  // `kept`, or else the Hub's newest, or else the cache's.
  Repository(std::string name, const fs::path& relative_to, std::string revision,
             std::span<const Origin> kept, bool must_reach_hub);

  // At the commit that was found earlier.
  explicit Repository(const Origin& origin);

  static bool could_name_one(const std::string& name, const fs::path& relative_to);

  const std::string& name() const { return name_; }
  bool is_on_hub() const { return hub_.has_value(); }
  fs::path folder() const;
  Origin origin() const;

  // True if the Hub has just named this commit.
  bool is_newest() const { return is_newest_; }

  // Without asking the Hub.
  bool holds(const std::string& file) const;
  bool holds_any(std::span<const char* const> files) const;

  // These two return false if there is no such file. Only the first downloads it.
  bool fetch(const std::string& file);
  bool offers(const std::string& file);

  // For a file that a model may not have. If the Hub cannot be asked and the cache does not tell, this
  // returns false, and the file is unknown.
  bool fetch_if_reachable(const std::string& file);
  bool is_unknown(const std::string& file) const { return unknown_files_.contains(file); }

  // Makes the cache take the revision to mean these files. The second leaves a known revision as it is.
  void remember_revision() const;
  void remember_new_revision() const;

 private:
  HubModel& open_on_hub();
  void find_newest_commit(HubModel& hub, bool must_reach_hub);

  // Returns false if the Hub cannot be asked, which is then not tried again.
  bool try_hub(HubModel& hub, const std::function<void()>& ask);

  std::string name_;
  std::string revision_;
  fs::path local_;
  std::optional<HubModel> hub_;
  bool is_reachable_ = true;
  bool is_newest_ = false;
  std::set<std::string> unknown_files_;
};

}  // namespace patchsweep::remote
