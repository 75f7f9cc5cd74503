#include "analysis/kinds/checks.h"

#include <algorithm>

#include "analysis/rows/column_reader.h"

namespace patchsweep::analysis {
namespace {

// A table's values may be a patient's, so only those of a `vars` list are checked and suggested.
void check_contrast(const Contrast& contrast, const study::Axis& axis, const std::string& job,
                    const std::string& place) {
  const std::optional<size_t> column = axis.table.find_loosely(contrast.variable);
  if (!column || axis.is_table) return;
  Row known;
  for (const Row& row : axis.table.rows) known.push_back(row[*column]);
  for (const std::string& value : contrast.values) {
    if (std::ranges::count(known, value) == 0)
      throw InputError("{}: in '{}', {} is never '{}'; {}", place, job, contrast.variable, value,
                       suggest(value, known));
  }
}

}  // namespace

void check_jobs(const Analysis& analysis, const std::map<std::string, std::string>& kinds) {
  Row names;
  for (const auto& [name, kind] : kinds) names.push_back(name);
  for (const std::string& job : analysis.all_jobs()) {
    if (!kinds.contains(job))
      throw InputError("{}: there is no job '{}'; {}", analysis.spec.place, job, suggest(job, names));
    check_job_kind(analysis, job, kinds.at(job));
  }
}

void check_job_kind(const Analysis& analysis, const std::string& job, const std::string& kind) {
  const Row needed = analysis.needs().job_kinds;
  if (needed.empty() || std::ranges::count(needed, kind) > 0) return;
  throw InputError("{}: '{}' is a {} job; a {} needs a {} job", analysis.spec.place, job, kind,
                   analysis.kind_name, needed.front());
}

void check_job_columns(const Analysis& analysis, const std::string& job, const store::JobShape& shape,
                       const std::vector<study::Axis>& axes) {
  const Analysis::Needs needs = analysis.needs();
  Row variables;
  for (const study::Axis& axis : axes) variables = joined(variables, axis.table.columns);
  Row used = joined(analysis.spec.by.value_or(Row()), needs.columns);
  if (needs.contrast) used.push_back(needs.contrast->variable);
  for (const std::string& name : used) {
    check_column(name, names_of(shape.exported(variables)), job, analysis.spec.place);
    for (const study::Axis& axis : axes) {
      if (const auto column = axis.table.find_loosely(name)) axis.check_settled(*column);
    }
  }
  if (!needs.contrast) return;
  for (const study::Axis& axis : axes) check_contrast(*needs.contrast, axis, job, analysis.spec.place);
}

}  // namespace patchsweep::analysis
