#pragma once

#include "src/io/table.h"
#include "src/store/results.h"

namespace patchsweep {

// A job's rows as they are exported: in order, as text, joined with their items' variables.
class JobRows {
 public:
  // Throws, with the mend, if the job has no results.
  JobRows(const Results& results, const std::string& job);

  const JobRecord& record() const { return record_; }
  const std::vector<std::string>& variables() const { return variables_; }
  const std::vector<Table>& axes() const { return axes_; }
  std::vector<std::string> exported_columns() const;

  // True if the variable comes from a table, and so may hold patient text.
  bool is_from_table(std::string_view variable) const;

  // Beside the exported columns, `scan` knows these three. The colon keeps them apart from the variables.
  static constexpr const char* cell_identity = ":cell";
  static constexpr const char* patch_index = ":patch";
  static constexpr const char* item_row = ":item_row";

  // Calls `use` with the values of `columns` for each row whose outcome is saved.
  void scan(const std::vector<std::string>& columns, const std::function<void(const Row&)>& use) const;

 private:
  using Getter = std::function<std::string(int64_t row)>;
  Getter getter(const std::string& column, const Columns& block, int64_t rows_before) const;

  const Results& results_;
  const JobRecord& record_;
  std::vector<Table> axes_;
  std::vector<std::string> variables_;
};

}  // namespace patchsweep
