#pragma once

#include <string>
#include <vector>

namespace patchsweep {

// A study as it was given: enough to parse it again.
struct StudyRecord {
  std::string file;
  std::string text;
  std::vector<std::string> overrides;  // KEY=VALUE
  std::vector<std::string> presets;
  std::string vocabulary_text;  // of the file that the study names, once it is read

  bool operator==(const StudyRecord&) const = default;
};

}  // namespace patchsweep
