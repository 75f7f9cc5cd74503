#pragma once

#include "src/engine/reader.h"

namespace patchsweep {

// A patch at layer l and position t changes nothing below l or before t. So each patch is a row that holds
// only the positions from t on, and joins the batch at layer l with the clean run's values.
Scores score_answers(Reader& reader, const ScoreTask& task);

}  // namespace patchsweep
