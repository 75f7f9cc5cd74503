#include "analysis/grouping.h"

#include <algorithm>
#include <array>

#include "analysis/svg.h"

namespace patchsweep {

void scan_grouped(const JobRows& job, const AnalysisSpec& spec, const std::vector<std::string>& by,
                  const std::vector<std::string>& columns,
                  const std::function<void(const GroupedRow&)>& use) {
  const Table known{.columns = job.exported_columns()};
  std::vector<std::string> scanned = columns;
  // Each returns a value from a scanned row.
  using Picker = std::function<std::string(const Row&)>;
  const auto picker = [&](const std::string& name) -> Picker {
    const std::optional<size_t> column = spec.find_column(known, name, job.record().name);
    if (!column && name == "job") return [&](const Row&) { return job.record().name; };
    scanned.push_back(column ? known.columns[*column] : JobRows::patch_index);
    return [index = scanned.size() - 1](const Row& row) { return row[index]; };
  };
  std::vector<Picker> group(by.size());
  std::ranges::transform(by, group.begin(), picker);
  std::vector<Picker> target;
  const TextTemplate target_text = spec.target.value_or(TextTemplate());
  for (const TextTemplate::Part& part : target_text.parts) {
    target.push_back(part.is_variable ? picker(part.text) : [text = part.text](const Row&) { return text; });
  }
  GroupedRow grouped{.group = Row(by.size())};
  job.scan(scanned, [&](const Row& row) {
    for (size_t i = 0; i < group.size(); ++i) grouped.group[i] = group[i](row);
    grouped.target.clear();
    for (const Picker& part : target) grouped.target += part(row);
    grouped.values.assign(row.begin(), row.begin() + std::ssize(columns));
    use(grouped);
  });
}

std::string describe_group(const std::vector<std::string>& by, const Row& group,
                           const std::function<bool(size_t column)>& shows) {
  std::string text;
  for (size_t column = 0; column < by.size(); ++column) {
    if (group[column].empty() || !shows(column)) continue;
    text += fmt::format("{}{}{} {}", text.empty() ? "" : ", ", by[column],
                        describes_patch(by[column]) ? "" : " =", shorten(group[column], 48));
  }
  return text;
}

bool describes_patch(std::string_view column) {
  constexpr std::array columns{"patch",      "site",       "layer", "token",
                               "token_text", "token_role", "scale", "window"};
  return std::ranges::find(columns, column) != columns.end();
}

bool uses_tables(const std::vector<JobRows>& jobs) {
  return std::ranges::any_of(
      jobs, [](const JobRows& job) { return std::ranges::any_of(job.record().axes, &AxisRecord::is_table); });
}

}  // namespace patchsweep
