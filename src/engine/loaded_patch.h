#pragma once

#include "src/engine/workspace.h"

namespace patchsweep::engine {

// A patch whose vectors are in the model's table.
struct LoadedPatch {
  const Patch* patch = nullptr;
  // For each of the patch's layers, one vector, or one for each of its positions if the source is aligned.
  std::vector<model::VectorId> vectors;
  VectorBlock block;

  // Gives the sequence the edits that fall on its tokens.
  void add_edits(model::Sequence& sequence) const;
};

// A result for each entry, which is empty where there is no patch. Their sources must have been computed.
// Cells that use the same vector share it.
std::vector<LoadedPatch> load_patches(std::span<const Schedule::Entry> entries, Workspace& workspace);

}  // namespace patchsweep::engine
