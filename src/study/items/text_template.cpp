#include "src/study/items/text_template.h"

#include "src/io/encoding.h"

namespace patchsweep::study {

TextTemplate TextTemplate::parse(std::string source, std::string place) {
  TextTemplate result{.source = std::move(source), .place = std::move(place)};
  const std::string& text = result.source;
  for (size_t at = 0; at < text.size(); ++at) {
    const char letter = text[at];
    const bool is_brace = letter == '{' || letter == '}';
    if (!is_brace || text[at + 1] == letter) {
      if (result.parts.empty() || result.parts.back().is_variable) result.parts.emplace_back();
      result.parts.back().text += letter;
      at += is_brace ? 1 : 0;
      continue;
    }
    const size_t end = text.find_first_of("{}\n", at + 1);
    if (letter == '}' || end == std::string::npos || text[end] != '}' || end == at + 1) {
      throw InputError("{0}: the '{1}' at byte {2} belongs to no {{name}}; write a brace as {1}{1}",
                       result.place, letter, at);
    }
    result.parts.push_back({text.substr(at + 1, end - at - 1), true});
    at = end;
  }
  return result;
}

TextTemplate TextTemplate::load(const Setting& setting, const fs::path& folder) {
  if (!setting.is<Setting::Table>()) return parse(setting);
  setting.allow_only({"file", "encoding"});
  const fs::path file = setting.require("file", "\"prompt.txt\"").as_path(folder);
  io::Encoding encoding{.other_fix = R"(name its encoding beside `file`, such as encoding = "windows-1252")"};
  if (const Setting* name = setting.find("encoding")) encoding.name = name->text();
  std::string text =
      at_place(setting.place(), [&] { return io::read_text(file, io::largest_file, encoding); });
  // Editors differ on how they end a file.
  while (text.ends_with('\n')) text.pop_back();
  return parse(std::move(text), file.string());
}

std::vector<std::string> TextTemplate::variables() const {
  std::vector<std::string> names;
  for (const Part& part : parts) {
    if (part.is_variable) names.push_back(part.text);
  }
  return names;
}

}  // namespace patchsweep::study
