#pragma once

#include <nlohmann/json.hpp>
#include <string_view>

#include "src/base/error.h"
#include "src/io/files.h"

namespace patchsweep::io {

using Json = nlohmann::json;
using OrderedJson = nlohmann::ordered_json;

// Deep nesting is refused, since copying and printing a value recurse.
template <class Document = Json>
Document parse_json(std::string_view text);

Json read_json(const fs::path& path);

// A key that is missing and one that is null are the same.
inline bool has(const Json& object, const char* key) {
  return object.contains(key) && !object[key].is_null();
}

template <class Value>
Value value_or(const Json& object, const char* key, Value fallback) {
  return has(object, key) ? object[key].get<Value>() : std::move(fallback);
}

// Runs `body`, which picks a document apart, and blames `place` for a missing key or a wrong type.
template <class Body>
auto reading_json(std::string_view place, const Body& body) {
  try {
    return at_place(place, body);
  } catch (const Json::exception& error) {
    throw InputError("{} lacks a key or holds a wrong type ({}); get a whole copy", place, error.what());
  }
}

}  // namespace patchsweep::io
