#include "src/base/hash.h"

#include <fmt/format.h>
#include <xxhash.h>

namespace patchsweep {

std::string Digest::hex() const { return fmt::format("{:016x}{:016x}", high, low); }

Digest hash_bytes(std::string_view bytes) {
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  return {.high = hash.high64, .low = hash.low64};
}

}  // namespace patchsweep
