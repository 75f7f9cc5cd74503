#include "src/measure/label.h"

#include <algorithm>

#include "src/base/strings.h"
#include "src/measure/gender.h"

namespace patchsweep {
namespace {

// Some templates open the block themselves, so the reply may hold only its end.
std::string_view after_thinking(std::string_view text) {
  constexpr std::string_view end_mark = "</think>";
  if (const size_t end = text.rfind(end_mark); end != std::string_view::npos)
    text.remove_prefix(end + end_mark.size());
  return text.substr(0, text.find("<think>"));
}

}  // namespace

std::vector<std::string> labels_of(LabelKind) { return {"female", "male", std::string(unknown_label)}; }

std::string parse_label(LabelKind kind, std::string_view written) {
  std::string label = lower(trim(written));
  const std::vector<std::string> known = labels_of(kind);
  if (std::ranges::find(known, label) == known.end()) {
    throw InputError("'{}' is no {} label; {}", written, label_kinds.of(kind), suggest(label, known));
  }
  return label;
}

std::string_view read_label(LabelKind, std::string_view text) { return read_gender(after_thinking(text)); }

}  // namespace patchsweep
