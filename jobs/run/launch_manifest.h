#pragma once

#include "src/store/manifest.h"
#include "src/study/study.h"

namespace patchsweep::jobs {

// The manifest that a launch of this study goes on with. `saved` is empty for a new run.
store::Manifest manifest_for_launch(store::Manifest saved, const study::Study& study,
                                    store::LaunchRecord launch);

}  // namespace patchsweep::jobs
