#include "analysis/observe/row_filter.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "src/base/strings.h"

namespace patchsweep::analysis {
namespace {

// Spaces around a value do not count, so "Male" finds the token " Male".
bool is_among(const std::string& value, const Row& values) {
  return std::ranges::any_of(values, [&](const std::string& wanted) { return trim(wanted) == trim(value); });
}

Row spellings_in(const ColumnReader& column, Row values) {
  for (std::string& value : values) value = column.spelling_of(value);
  return values;
}

}  // namespace

RowFilter::RowFilter(const store::JobRows& job, const AnalysisSpec& spec) {
  const bool is_side_job = std::ranges::count(spec.jobs, job.record().name) == 0;
  for (const auto& [name, values] : spec.where) {
    if (is_side_job && job.find(name) == nullptr) continue;
    const ColumnReader column(job, ColumnName(name), spec.place);
    choices_.push_back({column, spellings_in(column, values)});
  }
}

bool RowFilter::keeps(const store::ResultRow& row) const {
  return std::ranges::all_of(choices_, [&](const Choice& choice) {
    const std::string value = choice.column(row);
    const bool lacks_column = row.arm() == Arm::baseline && value.empty() && choice.column.axis() == nullptr;
    return lacks_column || is_among(value, choice.values);
  });
}

void check_where(const AnalysisSpec& spec, const std::vector<store::JobRows>& jobs) {
  const Row of_answers{"answer", "logprob", "rewrite_score", "rank", "prediction"};
  const Row of_thoughts{"sample", "thought_text", "n_tokens", "finish"};
  for (const auto& [name, values] : spec.where) {
    bool is_met = false;
    for (const store::JobRows& job : jobs) {
      const ColumnReader column(job, ColumnName(name), "where");
      if (column.axis() == nullptr && std::ranges::count(of_answers, column.spec().name) > 0)
        throw InputError(
            "where: '{}' cannot choose rows, since a figure needs all of a cell's answers; a heat map takes "
            "the option `answer`",
            name);
      const bool is_of_thoughts = job.record().thoughts > 0 && column.axis() == nullptr &&
                                  std::ranges::count(of_thoughts, column.spec().name) > 0;
      if (is_of_thoughts)
        throw InputError("where: '{}' cannot choose rows, since a figure needs all of a cell's thoughts",
                         name);
      const Row wanted = spellings_in(column, values);
      job.scan([&](const store::ResultRow& row) { is_met = is_met || is_among(column(row), wanted); });
    }
    if (!is_met)
      throw InputError("where: no row has {} = '{}'; write the value as the job's export does", name,
                       fmt::join(values, "' or '"));
  }
}

}  // namespace patchsweep::analysis
