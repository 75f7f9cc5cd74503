#pragma once

#include <filesystem>

namespace patchsweep {

namespace fs = std::filesystem;

}  // namespace patchsweep
