#pragma once

#include <optional>
#include <string>

#include "src/study/items/items.h"
#include "src/study/items/prepared_table.h"

namespace patchsweep {

// A `vars` or `tables` entry of a job. Tables are read only when a job needs them.
class AxisSpec {
 public:
  static AxisSpec from_vars(const Setting& setting);
  static AxisSpec from_table(const Setting& setting, const fs::path& folder);

  const std::string& name() const { return setting_.key; }
  std::string place() const { return setting_.place(); }

  // Set if the rows are those of another job.
  const std::optional<std::string>& job() const { return job_; }

  Axis load(TableContext& context) const;

  // Applies label, rename, where, split, sample, hidden and missing, in that order.
  Axis shape(PreparedTable prepared, const TableContext& context) const;

  // As `shape`, with no row left out: for checks on a table whose rows are not known yet.
  Axis shape_columns(Table table, const TableContext& context) const;

 private:
  const Setting* option(std::string_view key) const;

  PreparedTable read(TableContext& context) const;

  Setting setting_;
  fs::path folder_;
  std::optional<fs::path> path_;
  std::optional<std::string> job_;
};

// The `vars` and then the `tables` of a job or a source.
std::vector<AxisSpec> parse_axes(const Setting& owner, const fs::path& folder);

// For names that become part of a file's name or of a path in results.h5.
void check_plain_name(const Setting& entry);

}  // namespace patchsweep
