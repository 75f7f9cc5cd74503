#pragma once

#include "src/arch/architecture.h"
#include "src/io/gguf.h"

namespace patchsweep::arch {

// Translates the file's keys into those of transformers' config.json, and reads that.
Architecture architecture_of(const io::Gguf& file);

}  // namespace patchsweep::arch
