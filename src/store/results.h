#pragma once

#include <list>
#include <optional>

#include "src/store/axis_tables.h"
#include "src/store/run_files.h"

namespace patchsweep::store {

// All that a run has saved up to now. Safe to open while the run is live.
class Results {
 public:
  // Throws if the folder holds no results.
  explicit Results(const fs::path& run_folder) : saved_(open_run(run_folder)) {}
  explicit Results(ResultFile saved) : saved_(std::move(saved)) {}

  const Manifest& manifest() const { return saved_.manifest; }
  const Contents& contents() const { return saved_.contents; }
  const std::vector<BlockSource>& blocks(const std::string& table) const;

  SpanSet saved_spans(const std::string& job) const;
  int64_t saved_rows(const std::string& job) const;
  bool is_complete(const JobRecord& job) const;

  // Forgets these jobs, which then start afresh, and returns their rows as a run of their own. The folder is
  // not touched.
  ResultFile take_out(const std::vector<std::string>& jobs);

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

}  // namespace patchsweep::store
