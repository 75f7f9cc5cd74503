#pragma once

#include <nlohmann/json_fwd.hpp>

#include "src/arch/architecture.h"
#include "src/io/files.h"

namespace patchsweep::arch {

// From config.json as transformers 4 or 5 writes it.
Architecture parse_architecture(const nlohmann::json& config);

// The folder may also be a GGUF file.
Architecture read_architecture(const fs::path& folder);

// Those that generation_config.json names, if there is one.
Tokens read_generation_end_tokens(const fs::path& folder);

// Gives a model with LongRoPE its factors for long texts, and its whole context. Throws for any other.
void use_long_rope(Architecture& model);

}  // namespace patchsweep::arch
