#include <cstdint>

#include "src/base/strings.h"
#include "tests/fuzz/parsers.h"

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer calls it by this name
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* bytes, size_t size) {
  static const std::string parser = patchsweep::environment_variable("PATCHSWEEP_PARSER").value_or("");
  patchsweep::feed_parser(parser, {reinterpret_cast<const char*>(bytes), size});
  return 0;
}
