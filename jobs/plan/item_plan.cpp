#include "jobs/plan/item_plan.h"

#include <algorithm>

namespace patchsweep {

std::optional<Patch> ItemPlan::patch_of(const Cell& cell) const {
  if (!cell.patch) return std::nullopt;
  Patch patch = patches[*cell.patch];
  if (cell.control == Control::self)
    patch = {.site = patch.site, .source = self, .first_aligned = length() - self->tokens_read};
  if (cell.control == Control::random)
    patch.random = Hasher().add("random", seed, patch.source->identity, cell.draw).digest();
  patch.positions = cell.target;
  // The prefill is part of the reply, so a lasting patch covers it too.
  if (patch.lasts_from) {
    for (int position = std::max(cell.target.back() + 1, text->encoded().length_before_prefill);
         position < length(); ++position)
      patch.positions.push_back(position);
  }
  patch.scale = cell.scale;
  for (const int centre : cell.layers) {
    const int lowest = std::max(centre - cell.window, patch.layers.empty() ? 0 : patch.layers.back() + 1);
    for (int layer = lowest; layer <= std::min(centre + cell.window, model_layers - 1); ++layer)
      patch.layers.push_back(layer);
  }
  return patch;
}

int ItemPlan::first_patched() const {
  int first = length() - 1;
  for (const Cell& cell : cells) {
    if (cell.patch) first = std::min(first, cell.target.front());
  }
  return first;
}

int ItemPlan::own_tokens(const Cell& cell) const { return cell.patch ? length() - cell.target.front() : 1; }

}  // namespace patchsweep
