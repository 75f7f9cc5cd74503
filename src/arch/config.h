#pragma once

#include <nlohmann/json_fwd.hpp>

#include "src/arch/architecture.h"
#include "src/io/files.h"

namespace patchsweep::arch {

// From config.json as transformers 4 or 5 writes it.
Architecture parse_architecture(const nlohmann::json& config);

// Takes further end tokens from generation_config.json.
Architecture read_architecture(const fs::path& folder);

}  // namespace patchsweep::arch
