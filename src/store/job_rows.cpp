#include "src/store/job_rows.h"

#include <algorithm>

#include "src/base/error.h"
#include "src/store/schema.h"

namespace patchsweep {
namespace {

const JobRecord& record_of(const Results& results, const std::string& job) {
  if (const JobRecord* record = results.manifest().find_job(job)) return *record;
  std::vector<std::string> names;
  for (const JobRecord& record : results.manifest().jobs) names.push_back(record.name);
  throw InputError("the run has no results for a job '{}'; {}", job, suggest(job, names));
}

}  // namespace

JobRows::JobRows(const Results& results, const std::string& job)
    : results_(results), record_(record_of(results, job)) {
  for (const AxisRecord& axis : record_.axes) {
    const std::vector<BlockSource>& blocks = results.blocks(axis_table_name(job, axis.name));
    if (blocks.empty())
      throw Error("the run has lost the variables '{}' of '{}'; run the study again to restore them",
                  axis.name, job);
    const Table& table = axes_.emplace_back(table_of_axis(blocks.front().read()));
    variables_.insert(variables_.end(), table.columns.begin(), table.columns.end());
  }
}

std::vector<std::string> JobRows::exported_columns() const {
  std::vector<std::string> names{"item", "prompt_index"};
  names.insert(names.end(), variables_.begin(), variables_.end());
  std::ranges::copy(result_columns({record_.kind, record_.patches, !record_.model.endpoint.empty(),
                                    record_.has_operations, record_.has_controls}),
                    std::back_inserter(names));
  return names;
}

bool JobRows::is_from_table(std::string_view variable) const {
  for (size_t axis = 0; axis < axes_.size(); ++axis) {
    if (axes_[axis].find(variable)) return record_.axes[axis].is_table;
  }
  return false;
}

JobRows::Getter JobRows::getter(const std::string& column, const Columns& block, int64_t rows_before) const {
  int64_t stride = 1;
  for (auto axis = axes_.rbegin(); axis != axes_.rend(); stride *= std::ssize(axis++->rows)) {
    if (const auto found = axis->find(column)) {
      return [&rows = axis->rows, &items = block.get<int32_t>("item"), stride, index = *found](int64_t row) {
        return rows[items[row] / stride % std::ssize(rows)][index];
      };
    }
  }
  if (column == "row") return [rows_before](int64_t row) { return std::to_string(rows_before + row); };
  const Column& stored = block.at(column.starts_with(':') ? column.substr(1) : column);
  const Column* set = block.find(column + "_set");
  const auto* integers = std::get_if<std::vector<int32_t>>(&stored.values);
  return [&stored, set, integers](int64_t row) {
    if (integers != nullptr && (*integers)[row] < 0) return std::string();
    std::string members = set == nullptr ? "" : set->text(row);
    return members.empty() ? stored.text(row) : members;
  };
}

void JobRows::scan(const std::vector<std::string>& columns,
                   const std::function<void(const Row&)>& use) const {
  int64_t rows_before = 0;
  Row values(columns.size());
  for (const BlockSource& block : results_.blocks(record_.name)) {
    const Results::Filled filled = results_.read(record_.name, block);
    std::vector<Getter> getters;
    getters.reserve(columns.size());
    for (const std::string& column : columns) getters.push_back(getter(column, filled.columns, rows_before));
    for (int64_t row = 0; row < block.rows; ++row) {
      if (filled.missing[row]) continue;
      for (size_t i = 0; i < getters.size(); ++i) values[i] = getters[i](row);
      use(values);
    }
    rows_before += block.rows;
  }
}

}  // namespace patchsweep
