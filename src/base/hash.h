#pragma once

#include <compare>
#include <cstdint>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

namespace patchsweep {

struct Digest {
  uint64_t high = 0;
  uint64_t low = 0;

  std::string hex() const;
  auto operator<=>(const Digest&) const = default;
  void serialize(auto& archive) { archive(high, low); }
};

Digest hash_bytes(std::string_view bytes);

// Hashes a sequence of values. Lengths are hashed too, so ("ab", "c") differs from ("a", "bc").
// Digests are stored and seed the samples, so this encoding is part of the run format.
class Hasher {
 public:
  template <class... Values>
  Hasher& add(const Values&... values) {
    (append(values), ...);
    return *this;
  }

  Digest digest() const { return hash_bytes(bytes_); }

 private:
  template <class Value>
    requires std::is_arithmetic_v<Value>
  void append(Value value) {
    bytes_.append(reinterpret_cast<const char*>(&value), sizeof value);
  }

  // An enum is hashed by the id that its `stored_id` gives, so its values may be added to and reordered.
  template <class Value>
    requires std::is_enum_v<Value>
  void append(Value value) {
    append(int32_t{stored_id(value)});
  }

  template <class Value>
  void append(const std::vector<Value>& values) {
    append(values.size());
    for (const Value& value : values) append(value);
  }

  void append(std::string_view text) {
    append(text.size());
    bytes_.append(text);
  }

  void append(const Digest& digest) { add(digest.high, digest.low); }

  std::string bytes_;
};

}  // namespace patchsweep
