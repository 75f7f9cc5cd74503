#pragma once

#include "analysis/page/section.h"

namespace patchsweep {

struct Report {
  struct Run {
    std::string name;  // empty if it is the only one
    Manifest manifest;
    std::map<std::string, std::string> usage;  // of a chat API, by job
  };

  std::string title;
  std::vector<Run> runs;
  std::vector<std::string> gaps;  // what the run lacks
  std::vector<std::pair<std::string, std::string>>
      inputs;  // the name and text of each file that the run did not store
  std::vector<Section> sections;

  std::vector<std::string> choices() const;  // what { best = ... } chose, as sentences
};

std::string figure_file(const Section& section, size_t index);
std::string numbers_file(const Section& section, const Section::Tabulation& table);

void fit_to_page(Section& section);

// One HTML file that needs no other, and runs no script.
std::string render_page(const Report& report);

}  // namespace patchsweep
