#include "src/store/hdf5/text_runs.h"

#include <algorithm>

#include "src/base/error.h"
#include "src/io/encoding.h"
#include "src/io/json.h"

namespace patchsweep::store {
namespace {

std::optional<io::Json> runs_of(const std::vector<std::string>& texts) {
  constexpr size_t bytes_beside_a_text = 8;
  io::Json runs = io::Json::array();
  size_t bytes = 0;
  for (auto begin = texts.begin(); begin != texts.end();) {
    const auto end =
        std::find_if(begin, texts.end(), [&](const std::string& text) { return text != *begin; });
    bytes += begin->size() + bytes_beside_a_text;
    if (bytes > texts.size() || !io::is_utf8(*begin)) return std::nullopt;
    runs.push_back({end - begin, *begin});
    begin = end;
  }
  return runs;
}

}  // namespace

std::string encode_text_runs(const Columns& block) {
  io::Json encoded;
  for (const Column& column : block.all) {
    const auto* texts = std::get_if<std::vector<std::string>>(&column.values);
    if (texts == nullptr) continue;
    if (std::optional<io::Json> runs = runs_of(*texts)) encoded[column.name] = std::move(*runs);
  }
  return encoded.is_null() ? "" : encoded.dump();
}

TextColumns decode_text_runs(std::string_view encoded, int64_t rows) {
  TextColumns columns;
  if (encoded.empty()) return columns;
  const io::Json runs_by_column = io::parse_json(encoded);
  for (const auto& [name, runs] : runs_by_column.items()) {
    std::vector<std::string>& texts = columns[name];
    texts.reserve(rows);
    for (const io::Json& run : runs) {
      const auto length = std::clamp<int64_t>(run.at(0), 0, rows);
      texts.insert(texts.end(), length, run.at(1).get<std::string>());
    }
    if (std::ssize(texts) != rows) throw Error("its index has the wrong number of rows for '{}'", name);
  }
  return columns;
}

}  // namespace patchsweep::store
