#pragma once

#include <algorithm>
#include <compare>
#include <vector>

#include "src/base/names.h"

namespace patchsweep {

// Where a cell stands in its patch's grid, apart from its item. The order of the members is the order in
// which ties between cells are broken.
struct GridPoint {
  std::vector<int> layers;  // before the window widens them
  std::vector<int> heads;   // empty unless the site is `head`
  double scale = 1;
  int window = 0;
  std::vector<int> tokens;  // sorted positions, which are patched together
  int patch = 0;            // which of the job's

  // Those that are patched: all within the window of one of `layers`.
  std::vector<int> widened_layers(int model_layers) const {
    std::vector<int> all;
    for (const int centre : layers) {
      const int lowest = std::max(centre - window, all.empty() ? 0 : all.back() + 1);
      for (int layer = lowest; layer <= std::min(centre + window, model_layers - 1); ++layer)
        all.push_back(layer);
    }
    return all;
  }

  auto operator<=>(const GridPoint&) const = default;
};

// What a cell does at its point: nothing, the patch, or one of the patch's two controls.
enum class Arm { baseline, patched, self_control, random_control };
inline constexpr Names<Arm, 4> arm_names{"arm", {"baseline", "patched", "self control", "random control"}};

constexpr bool is_control(Arm arm) { return arm == Arm::self_control || arm == Arm::random_control; }

// How a study, and the column `control`, name a control. It is empty for the other arms.
constexpr const char* control_name(Arm arm) {
  return arm == Arm::self_control ? "self" : arm == Arm::random_control ? "random" : "";
}

}  // namespace patchsweep
