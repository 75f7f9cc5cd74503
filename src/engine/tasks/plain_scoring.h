#pragma once

#include "src/engine/reader.h"

namespace patchsweep {

// For tasks with no patches. Prompts of like length that share their start run as one batch.
std::vector<Scores> score_plain(Reader& reader, std::span<const ScoreTask> tasks);

}  // namespace patchsweep
