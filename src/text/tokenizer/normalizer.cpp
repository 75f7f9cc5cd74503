#include "src/text/tokenizer/normalizer.h"

#include "src/io/json.h"
#include "src/text/tokenizer/unicode.h"

namespace patchsweep::text {
namespace {

void compose(AlignedText& aligned) {
  const bool is_ascii = std::ranges::all_of(aligned.text, [](unsigned char byte) { return byte < 0x80; });
  if (is_ascii || to_nfc(aligned.text) == aligned.text) return;
  AlignedText composed;
  for (const ByteRange range : graphemes(aligned.text)) {
    composed.append(to_nfc(aligned.text.substr(range.begin, range.size())), aligned.origin_of(range));
  }
  aligned = std::move(composed);
}

}  // namespace

AlignedText AlignedText::from(std::string_view input, ByteRange range) {
  AlignedText aligned{.text = std::string(input.substr(range.begin, range.size()))};
  aligned.origins.reserve(range.size());
  for (size_t i = range.begin; i < range.end; ++i) aligned.origins.push_back({i, i + 1});
  return aligned;
}

AlignedText AlignedText::slice(ByteRange range) const {
  return {text.substr(range.begin, range.size()),
          {origins.begin() + range.begin, origins.begin() + range.end}};
}

void AlignedText::append(std::string_view bytes, ByteRange origin) {
  text += bytes;
  origins.resize(text.size(), origin);
}

void AlignedText::prepend(std::string_view bytes) {
  if (text.empty()) return;
  const size_t start = origins.front().begin;
  text.insert(0, bytes);
  origins.insert(origins.begin(), bytes.size(), {start, start});
}

void AlignedText::replace(std::string_view from, std::string_view to) {
  AlignedText replaced;
  for (size_t at = 0; at < text.size();) {
    const bool matches = !from.empty() && text.compare(at, from.size(), from) == 0;
    const size_t length = matches ? from.size() : 1;
    replaced.append(matches ? to : std::string_view(text).substr(at, 1), origin_of({at, at + length}));
    at += length;
  }
  *this = std::move(replaced);
}

Normalizer make_normalizer(const io::Json& description) {
  if (description.is_null()) return [](AlignedText&) {};
  const std::string type = description.at("type");
  if (type == "NFC") return compose;
  if (type == "Prepend") {
    return [start = description.at("prepend").get<std::string>()](AlignedText& text) { text.prepend(start); };
  }
  if (type == "Replace" && description.at("pattern").contains("String")) {
    return [from = description["pattern"]["String"].get<std::string>(),
            to = description.at("content").get<std::string>()](AlignedText& text) { text.replace(from, to); };
  }
  if (type == "Sequence") {
    std::vector<Normalizer> steps;
    for (const io::Json& step : description.at("normalizers")) steps.push_back(make_normalizer(step));
    return [steps](AlignedText& text) {
      for (const Normalizer& step : steps) step(text);
    };
  }
  throw InputError("the normalizer '{}' is not supported; docs/models.md lists the supported models", type);
}

}  // namespace patchsweep::text
