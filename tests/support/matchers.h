#pragma once

#include <gmock/gmock.h>

#include "src/base/error.h"
#include "tests/support/scratch_folder.h"

namespace patchsweep {

template <class Exception = InputError>
auto throws_saying(const std::string& words) {
  return testing::ThrowsMessage<Exception>(testing::HasSubstr(words));
}

}  // namespace patchsweep
