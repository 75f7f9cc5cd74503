#pragma once

#include <optional>
#include <string>

#include "src/io/csv.h"

namespace patchsweep {

// `study` is a file whose [analysis] sections replace the run's own.
void write_report(const fs::path& run_folder, const std::optional<std::string>& study);

void export_job(const fs::path& run_folder, const std::string& job, Formulas formulas);
void label_file(const std::string& kind, const fs::path& file, Formulas formulas);

}  // namespace patchsweep
