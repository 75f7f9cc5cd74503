#include "src/engine/replay.h"

namespace patchsweep {

Step record_on_gpu(Step step) { return step; }

}  // namespace patchsweep
