#pragma once

#include <string>
#include <vector>

#include "src/study/toml/setting.h"

namespace patchsweep::study {

// A text with {name} for each variable, and {{ and }} for braces.
struct TextTemplate {
  struct Part {
    std::string text;  // or a variable's name
    bool is_variable = false;
  };

  std::string source;
  std::string place;
  std::vector<Part> parts;

  static TextTemplate parse(std::string source, std::string place);
  static TextTemplate parse(const Setting& setting) { return parse(setting.text(), setting.place()); }

  // A text, or { file = "..." }, which is found from `folder`.
  static TextTemplate load(const Setting& setting, const std::filesystem::path& folder);

  std::vector<std::string> variables() const;
  bool is_one_variable() const { return parts.size() == 1 && parts[0].is_variable; }
};

}  // namespace patchsweep::study
