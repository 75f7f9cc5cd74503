#pragma once

#include "src/study/study.h"

namespace patchsweep::study {

// Checks what jobs say of other jobs, puts each job after those it needs, and drops the
// `on_demand` jobs that none needs.
void link_jobs(Study& study);

}  // namespace patchsweep::study
