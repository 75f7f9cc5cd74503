#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "src/base/error.h"

namespace patchsweep {

// How users spell the values of an enum, in the enum's order.
template <class Enum, size_t Count>
struct Names {
  std::string_view noun;
  std::array<std::string_view, Count> spellings;

  std::string of(Enum value) const { return std::string(spellings[static_cast<size_t>(value)]); }
  std::vector<std::string> all() const { return {spellings.begin(), spellings.end()}; }

  Enum parse(std::string_view name) const {
    for (size_t i = 0; i < Count; ++i) {
      if (spellings[i] == name) return static_cast<Enum>(i);
    }
    throw InputError("'{}' is not a {}; {}", name, noun, suggest(name, all()));
  }
};

}  // namespace patchsweep
