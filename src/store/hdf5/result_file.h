#pragma once

#include <functional>
#include <map>
#include <memory>

#include <optional>
#include "src/io/files.h"
#include "src/store/columns.h"
#include "src/store/manifest.h"

// Segments and results.h5 have the one format that docs/run-format.md gives. HDF5 is not thread-safe: only
// one thread at a time may use anything in this folder that touches a file.

namespace patchsweep::store {

// A block that can be read when its turn comes.
struct BlockSource {
  Span span;
  int64_t rows = 0;
  std::function<Columns()> read;  // throws if the rows are damaged
  bool is_filled = false;         // its copies of other rows hold their outcomes
};

// By table; each table's blocks are in order and do not overlap.
using Contents = std::map<std::string, std::vector<BlockSource>>;

struct ResultFile {
  Manifest manifest;
  Contents contents;  // keeps the file open, so it stays readable even if it is deleted

  // Throws Damaged. A file that has lost its seal, as when h5py opened it for writing, is still read, since
  // each block has a checksum of its own.
  static ResultFile open(const fs::path& path);

  // The blocks of a damaged file that are whole, if its manifest is.
  static std::optional<ResultFile> salvage(const fs::path& path);

  // Holds one block in memory at a time. In a merged file, blocks that touch are joined and all are filled.
  enum class Kind { segment, merged };
  void write(const fs::path& path, io::Disk& disk, Kind kind) const;
};

// Each block can be read once.
Contents contents_of(std::vector<Block> blocks);

std::string hdf5_version();

// Puts the blocks in order. One whose rows another holds too, as after a crash in a merge, is dropped.
void put_in_order(Contents& contents);

}  // namespace patchsweep::store
