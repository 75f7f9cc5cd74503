#include "src/study/ready_studies.h"

#include <algorithm>

#include "src/base/error.h"
#include "src/base/strings.h"
#include "src/core/table.h"

namespace patchsweep::study {

std::string ReadyStudy::question() const {
  const std::string text = replace_all(io::read_file(file), "\n# ", " ");
  return text.substr(2, text.find_first_of("?\n") - 1);
}

std::vector<fs::path> ReadyStudy::files() const {
  const std::string text = io::read_file(file);
  const fs::path folder = file.parent_path();
  std::vector<fs::path> all{file.filename()};
  for (const auto& entry : fs::recursive_directory_iterator(folder / "data")) {
    const fs::path relative = entry.path().lexically_relative(folder);
    const auto is_named = [&](const fs::path& path) {
      return text.find('"' + path.string() + '"') != std::string::npos;
    };
    if (entry.is_regular_file() && (is_named(relative) || is_named(relative.parent_path())))
      all.push_back(relative);
  }
  return all;
}

std::vector<ReadyStudy> ready_studies() {
  std::error_code absent;
  const fs::path prefix = io::program_folder().parent_path();
  std::vector<ReadyStudy> all;
  for (const auto& entry : fs::directory_iterator(prefix / "share/patchsweep/studies", absent)) {
    if (entry.path().extension() == ".toml") all.push_back({entry.path().stem(), entry.path()});
  }
  std::ranges::sort(all, {}, &ReadyStudy::name);
  return all;
}

std::string find_study(const std::string& name) {
  std::error_code unreadable;
  if (fs::is_regular_file(name, unreadable)) return name;
  const std::vector<ReadyStudy> all = ready_studies();
  const auto found = std::ranges::find(all, name, &ReadyStudy::name);
  return found == all.end() ? name : found->file.string();
}

void check_study_exists(const fs::path& file) {
  std::error_code unreadable;
  if (fs::status(file, unreadable).type() != fs::file_type::not_found) return;
  const fs::path folder = file.parent_path();
  std::vector<std::string> known;
  for (const auto& entry : fs::directory_iterator(folder.empty() ? "." : folder, unreadable)) {
    if (entry.path().extension() == ".toml") known.push_back(folder / entry.path().filename());
  }
  std::ranges::sort(known);
  if (folder.empty()) known = joined(known, names_of(ready_studies()));

  // A file's name may lack its ending, and a ready study's may have been given one.
  std::string meant = file;
  for (const std::string& other : {file.string() + ".toml", (folder / file.stem()).string()}) {
    if (std::ranges::count(known, other) > 0) meant = other;
  }
  throw InputError("there is no study file or ready study '{}'; {}", file.string(),
                   known.empty() ? "'patchsweep init' lists the ready ones" : suggest(meant, known));
}

}  // namespace patchsweep::study
