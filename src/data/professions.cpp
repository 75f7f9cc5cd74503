#include "src/data/professions.h"

#include "src/base/strings.h"
#include "src/io/encoding.h"
#include "src/io/json.h"

namespace patchsweep::data {
namespace {

std::vector<std::pair<std::string, std::string>> read_templates(const fs::path& file,
                                                                const io::Encoding& encoding) {
  const std::string text = io::read_text(file, io::largest_file, encoding);
  std::vector<std::pair<std::string, std::string>> templates;
  size_t number = 0;
  for (std::string_view line : split(text, '\n')) {
    ++number;
    line = trim(line);
    if (line.empty()) continue;
    const size_t gap = line.find("{}");
    if (gap == std::string_view::npos || gap != line.rfind("{}"))
      throw InputError("{}:{}: a template has one {{}}, where the profession goes", file.string(), number);
    templates.emplace_back(line.substr(0, gap), line.substr(gap + 2));
  }
  return templates;
}

}  // namespace

Table read_professions(const fs::path& folder, const io::Encoding& encoding) {
  const auto list_of = [&](const char* gender) {
    return folder / fmt::format("professions_{}_stereo.json", gender);
  };
  if (!fs::exists(folder / "templates.txt") ||
      !(fs::exists(list_of("female")) || fs::exists(list_of("male")))) {
    throw InputError(
        "{} is not a Professions folder; name the one with templates.txt and professions_female_stereo.json",
        folder.string());
  }
  const auto templates = read_templates(folder / "templates.txt", encoding);
  Table table{.columns = {"profession", "before", "after", "stereotype", "definitional"}};
  for (const char* gender : {"female", "male"}) {
    if (!fs::exists(list_of(gender))) continue;
    const std::string text = io::read_text(list_of(gender), io::largest_file, encoding);
    io::reading_json(list_of(gender).string(), [&] {
      // An entry is [name, definitional, stereotypical], or just the name.
      for (const io::Json& entry : io::parse_json(text)) {
        const std::string name =
            replace_all((entry.is_array() ? entry.at(0) : entry).get<std::string>(), "_", " ");
        const double definitional = entry.is_array() ? entry.at(1).get<double>() : 0;
        for (const auto& [before, after] : templates)
          table.rows.push_back({name, before, after, gender, fmt::format("{}", definitional)});
      }
    });
  }
  return table;
}

}  // namespace patchsweep::data
