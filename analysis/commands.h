#pragma once

#include <optional>
#include <string>

#include "src/io/csv.h"

namespace patchsweep {

struct ReportOptions {
  fs::path run_folder;
  std::optional<std::string> study;  // a file whose [analysis] sections and vocabulary replace the run's own
  std::optional<std::string> vocabulary;  // a file of further words
};

struct LabelOptions {
  std::string kind;
  fs::path file;
  std::optional<std::string> diagnosis;
  std::optional<std::string> vocabulary;
  Formulas formulas = Formulas::defused;
};

void write_report(const ReportOptions& options);
void export_job(const fs::path& run_folder, const std::string& job, Formulas formulas);
void label_file(const LabelOptions& options);

}  // namespace patchsweep
