#pragma once

#include "src/engine/reader.h"

namespace patchsweep {

// Samples of a task share their prompt's keys. Those that have drawn the same tokens so far also share one
// row of the batch, and a row leaves the batch when it ends.
std::vector<Sample> generate_samples(Reader& reader, std::span<const GenerateTask> tasks,
                                     const GenerateOptions& options, bool has_fixed_shapes);

}  // namespace patchsweep
