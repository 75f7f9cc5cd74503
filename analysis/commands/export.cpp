#include <iostream>

#include "analysis/commands/commands.h"
#include "src/base/log.h"
#include "src/store/job_rows.h"

namespace patchsweep {

void export_job(const fs::path& run_folder, const std::string& job, Formulas formulas) {
  const Results results(run_folder);
  const JobRows rows(results, job);
  if (!results.is_complete(rows.record())) log_warning("'{}' is unfinished; these are its rows so far", job);
  write_csv_row(std::cout, rows.exported_columns(), formulas);
  rows.scan(rows.exported_columns(), [&](const Row& row) { write_csv_row(std::cout, row, formulas); });
}

}  // namespace patchsweep
