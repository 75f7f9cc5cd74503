#pragma once

#include "jobs/plan/job.h"

namespace patchsweep::jobs {

// A unit's result, parted into what can be saved and what a worker could not compute.
struct SiftedUnit {
  struct Obstacle {
    UnitContents rows;
    std::string reason;
  };

  UnitContents computed;
  store::Columns outcomes;
  std::vector<Obstacle> obstacles;
};

// See `obstacle_field`.
SiftedUnit sift_obstacles(UnitContents unit, store::Columns outcomes);

}  // namespace patchsweep::jobs
