#pragma once

#include <functional>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

#include "src/text/tokenizer/traced_text.h"

namespace patchsweep::text {

// Text on its way through a tokenizer, with the bytes of the input that each of its bytes stands for.
struct AlignedText {
  std::string text;
  std::vector<ByteRange> origins;

  static AlignedText from(std::string_view input, ByteRange range);

  ByteRange origin_of(ByteRange range) const {
    return {origins[range.begin].begin, origins[range.end - 1].end};
  }
  AlignedText slice(ByteRange range) const;
  void append(std::string_view bytes, ByteRange origin);
  void prepend(std::string_view bytes);
  void replace(std::string_view from, std::string_view to);
};

using Normalizer = std::function<void(AlignedText&)>;

// From the "normalizer" of tokenizer.json, which may be null.
Normalizer make_normalizer(const nlohmann::json& description);

}  // namespace patchsweep::text
