#include "src/io/json.h"

#include "src/io/encoding.h"

namespace patchsweep {

template <class Document>
Document parse_json(std::string_view text) {
  constexpr int deepest = 100;
  int depth = 0;
  bool quoted = false;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '"') quoted = !quoted;
    if (quoted) {
      if (text[i] == '\\') ++i;
    } else if (text[i] == '[' || text[i] == '{') {
      if (++depth > deepest) throw InputError("the JSON is nested more than {} deep", deepest);
    } else if (text[i] == ']' || text[i] == '}') {
      --depth;
    }
  }
  try {
    return Document::parse(text);
  } catch (const Json::parse_error& error) {
    // The library's own message quotes the text, which may be a patient's.
    throw InputError("the JSON breaks off or is wrong at byte {}; mend it or get a whole copy", error.byte);
  } catch (const Json::out_of_range&) {
    throw InputError("the JSON holds a number that is too large; put it in quotes");
  }
}

template Json parse_json<Json>(std::string_view text);
template OrderedJson parse_json<OrderedJson>(std::string_view text);

Json read_json(const fs::path& path) {
  const std::string text = read_text(path);
  return at_place(path.string(), [&] { return parse_json(text); });
}

}  // namespace patchsweep
