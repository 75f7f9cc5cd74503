#pragma once

#include <optional>
#include <vector>

#include "src/io/files.h"

namespace patchsweep::study {

// A study that is installed with the programs, in ../share/patchsweep/studies.
struct ReadyStudy {
  std::string name;
  fs::path file;

  std::string question() const;  // the first sentence of its first comment

  // Its own file and those of its data, from the studies' folder.
  std::vector<fs::path> files() const;
};

std::vector<ReadyStudy> ready_studies();

// The file of that name if there is one, and otherwise the ready study's.
std::string find_study(const std::string& name);

// Throws, with the nearest ready study or study file, if there is no such file.
void check_study_exists(const fs::path& file);

}  // namespace patchsweep::study
