#pragma once

#include <list>
#include <optional>

#include "src/store/hdf5/result_file.h"

namespace patchsweep {

fs::path merged_file_of(const fs::path& run_folder);
fs::path segment_folder_of(const fs::path& run_folder);

// results.h5 and the segments, as far as they exist, in the order of their names.
std::vector<fs::path> result_files_of(const fs::path& run_folder);

// Several files as one.
ResultFile open_together(const std::vector<fs::path>& files);

// All that a run has saved up to now. Safe to open while the run is live.
class Results {
 public:
  // Throws if the folder holds no results.
  explicit Results(const fs::path& run_folder);

  const Manifest& manifest() const { return saved_.manifest; }
  const Contents& contents() const { return saved_.contents; }
  const std::vector<BlockSource>& blocks(const std::string& table) const;

  SpanSet saved_spans(const std::string& job) const;
  int64_t saved_rows(const std::string& job) const;
  bool is_complete(const JobRecord& job) const;

  struct Filled {
    Columns columns;
    std::vector<bool> missing;  // the rows that copy one that is not saved yet
  };

  // Reads a block, and fills in the outcomes that it shares with earlier rows.
  Filled read(const std::string& table, const BlockSource& block) const;

  // As saved, from a small cache. Valid until the next read.
  const Columns& recent(const BlockSource& block) const;

 private:
  const Columns* block_holding(const std::string& table, const RowAddress& address) const;

  ResultFile saved_;
  mutable std::list<std::pair<const BlockSource*, Columns>> recent_;
};

}  // namespace patchsweep
