#include "jobs/item_plan.h"

#include <algorithm>

namespace patchsweep {

std::optional<Patch> ItemPlan::patch_of(const Cell& cell) const {
  if (!cell.patch) return std::nullopt;
  Patch patch = patches[*cell.patch];
  patch.positions = cell.target;
  patch.scale = cell.scale;
  for (const int centre : cell.layers) {
    const int lowest = std::max(centre - cell.window, patch.layers.empty() ? 0 : patch.layers.back() + 1);
    for (int layer = lowest; layer <= std::min(centre + cell.window, model_layers - 1); ++layer)
      patch.layers.push_back(layer);
  }
  return patch;
}

int ItemPlan::own_tokens(const Cell& cell) const {
  return length() - (cell.patch ? cell.target.front() : prompt.cuts.empty() ? 0 : prompt.cuts.front());
}

}  // namespace patchsweep
