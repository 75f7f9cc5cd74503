#include <algorithm>

#include "src/base/strings.h"
#include "src/cli/commands.h"
#include "src/io/json.h"
#include "src/study/ready_studies.h"

namespace patchsweep::cli {
namespace {

std::string with_model(std::string text, const std::string& model) {
  constexpr std::string_view key = "[model]\nname = ";
  const size_t begin = text.find(key) + key.size();
  // A folder is found from the study, which is not where the user stands.
  const io::Json name = fs::exists(model) ? fs::absolute(model).string() : model;
  return text.replace(begin, text.find('\n', begin) - begin, name.dump());
}

void write_copy(const study::ReadyStudy& study, const fs::path& folder,
                const std::optional<std::string>& model) {
  std::map<fs::path, std::string> copies;
  for (const fs::path& file : study.files())
    copies[folder / file] = io::read_file(study.file.parent_path() / file);
  const fs::path main = folder / study.file.filename();
  if (model) copies[main] = with_model(copies[main], *model);
  for (const auto& [path, text] : copies) {
    if (fs::exists(path) && io::read_file(path) != text)
      throw InputError("{} exists and differs, so nothing was written; move it, or name another folder",
                       path.string());
  }
  for (const auto& [path, text] : copies) {
    std::error_code error;
    fs::create_directories(path.parent_path(), error);
    if (error)
      throw InputError("cannot make {}: {}; name another folder", path.parent_path().string(),
                       error.message());
    io::real_disk().replace(path, text, io::Readers::as_umask_allows);
    fmt::print("wrote {}\n", path.string());
  }
  fmt::print("Edit it, see its size with 'patchsweep plan', and start it with 'patchsweep run'.\n");
}

}  // namespace

ExitStatus init_command(const InitOptions& options) {
  const std::vector<study::ReadyStudy> studies = study::ready_studies();
  if (studies.empty())
    throw Error("there are no studies in ../share/patchsweep/studies beside this program; install it again");
  if (options.study.empty()) {
    for (const study::ReadyStudy& study : studies) fmt::print("{:<18}{}\n", study.name, study.question());
    fmt::print(
        "\n'patchsweep init NAME [DIR]' writes a copy to edit; 'patchsweep run NAME --out DIR' runs one as "
        "it is.\n");
    return ExitStatus::finished;
  }
  const auto found = std::ranges::find(studies, options.study, &study::ReadyStudy::name);
  if (found == studies.end()) {
    throw InputError("there is no ready study '{}'; {}", options.study,
                     suggest(options.study, names_of(studies)));
  }
  write_copy(*found, options.folder.empty() ? "." : options.folder, options.model);
  return ExitStatus::finished;
}

}  // namespace patchsweep::cli
