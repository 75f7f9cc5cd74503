#pragma once

#include <cereal/archives/binary.hpp>
#include <cereal/types/map.hpp>
#include <cereal/types/memory.hpp>
#include <cereal/types/optional.hpp>
#include <cereal/types/string.hpp>
#include <cereal/types/variant.hpp>
#include <cereal/types/vector.hpp>
#include <sstream>
#include <string>

namespace patchsweep {

// Values as bytes between the ranks of one launch. Nothing in this encoding is ever stored.
template <class Value>
std::string to_wire(const Value& value) {
  std::ostringstream stream;
  cereal::BinaryOutputArchive{stream}(value);
  return std::move(stream).str();
}

template <class Value>
Value from_wire(std::string bytes) {
  std::istringstream stream(std::move(bytes));
  Value value;
  cereal::BinaryInputArchive{stream}(value);
  return value;
}

}  // namespace patchsweep
