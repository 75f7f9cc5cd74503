#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "src/base/names.h"

namespace patchsweep {

enum class LabelKind { gender };
inline constexpr Names<LabelKind, 1> label_kinds{"kind of label", {"gender"}};

// What a reader says where the text does not.
inline constexpr std::string_view unknown_label = "unknown";

// All that a kind's reader can say; `unknown` is last.
std::vector<std::string> labels_of(LabelKind kind);

// A label as a user wrote it, in any case, as the reader spells it. Throws if the kind has none such.
std::string parse_label(LabelKind kind, std::string_view written);

// Skips a <think> block.
std::string_view read_label(LabelKind kind, std::string_view text);

}  // namespace patchsweep
