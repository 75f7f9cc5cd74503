#pragma once

#include "analysis/section.h"

namespace patchsweep {

struct Report {
  Manifest manifest;
  std::vector<std::string> gaps;  // what the run lacks
  std::vector<std::pair<std::string, std::string>>
      inputs;                                // the name and text of each file that the run did not store
  std::map<std::string, std::string> usage;  // of a chat API, by job
  std::vector<Section> sections;

  std::vector<std::string> findings() const;
};

std::string figure_file(const Section& section, size_t index);
std::string numbers_file(const Section& section, const Section::Tabulation& table);

// One HTML file that needs no other, and runs no script.
std::string render_page(const Report& report);

}  // namespace patchsweep
