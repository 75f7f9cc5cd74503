#pragma once

#include <functional>
#include <map>
#include <memory>

#include "src/io/files.h"
#include "src/store/columns.h"
#include "src/store/manifest.h"

// Segments and results.h5 have the one format that docs/run-format.md gives. HDF5 is not thread-safe: only
// one thread at a time may use anything in this folder that touches a file.

namespace patchsweep {

// A block that can be read when its turn comes.
struct BlockSource {
  Span span;
  int64_t rows = 0;
  std::function<Columns()> read;  // throws if the rows are damaged
};

// By table; each table's blocks are in order and do not overlap.
using Contents = std::map<std::string, std::vector<BlockSource>>;

struct ResultFile {
  Manifest manifest;
  Contents contents;  // keeps the file open, so it stays readable even if it is deleted

  static ResultFile open(const fs::path& path);

  // Holds one block in memory at a time.
  void write(const fs::path& path) const;
};

std::string hdf5_version();

// Puts the blocks in order. Of two that hold the same rows, as after a crash in a merge, one is dropped.
void put_in_order(Contents& contents);

}  // namespace patchsweep
