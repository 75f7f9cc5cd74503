#include <iostream>

#include "analysis/commands/commands.h"
#include "src/base/log.h"
#include "src/store/job_rows.h"

namespace patchsweep::analysis {

void export_job(const fs::path& run_folder, const std::string& job, io::Formulas formulas) {
  const store::Results results(run_folder);
  const store::JobRows rows(results, job);
  if (!results.is_complete(rows.record())) log_warning("'{}' is unfinished; these are its rows so far", job);
  io::write_csv_row(std::cout, rows.exported_names(), formulas);
  rows.scan_exported([&](const Row& row) { io::write_csv_row(std::cout, row, formulas); });
}

}  // namespace patchsweep::analysis
