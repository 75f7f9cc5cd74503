#pragma once

#include "src/engine/reader.h"

namespace patchsweep {

std::vector<float> capture_activations(Reader& reader, const CaptureTask& task);

}  // namespace patchsweep
