// Takes the place of src/base/hash.cpp in the device check, which must build without xxHash and stores no
// digest.

#include <functional>

#include "src/base/hash.h"

namespace patchsweep {

Digest hash_bytes(std::string_view bytes) {
  return {.high = bytes.size(), .low = std::hash<std::string_view>()(bytes)};
}

}  // namespace patchsweep
