#pragma once

#include "src/engine/workspace.h"

namespace patchsweep::engine {

// A patch whose vectors are in the model's table.
struct LoadedPatch {
  // What is done to an activation for one concept.
  struct Step {
    model::VectorId vector = 0;
    model::EditFactors factors;
    model::VectorId reader = 0;
  };

  const Patch* patch = nullptr;
  // [layer of the patch][head][concept]. An aligned source has the patch's positions in place of concepts.
  // Zeroing has one step for all.
  std::vector<Step> steps;
  VectorBlock block;

  // Gives the sequence the edits that fall on its tokens.
  void add_edits(model::Sequence& sequence) const;
};

// A result for each entry, which is empty where there is no patch. Their sources must have been computed.
// Cells that use the same vector share it.
std::vector<LoadedPatch> load_patches(std::span<const Schedule::Entry> entries, Workspace& workspace);

}  // namespace patchsweep::engine
