#pragma once

#include "src/counterfactual/study_files.h"

namespace patchsweep::counterfactual {

// The files that the command keeps in a run folder. A record beside them holds their hashes as they were
// written, which tells the user's edits from the command's own earlier versions.
class AuditFolder {
 public:
  explicit AuditFolder(fs::path folder);

  fs::path study_file() const { return folder_ / study_file_name; }

  // Those that earlier commands added, which the study keeps.
  const std::vector<GapMap>& maps() const { return maps_; }

  // An edited file stays as it is. If it would have to change too, this throws and writes nothing.
  void write(const Audit& audit);

  // Puts back what the last `write` replaced, and removes what it added.
  void undo();

 private:
  fs::path folder_;
  std::map<std::string, std::string> hashes_;
  std::vector<GapMap> maps_;
  std::map<std::string, std::optional<std::string>> replaced_;
};

}  // namespace patchsweep::counterfactual
