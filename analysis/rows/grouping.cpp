#include "analysis/rows/grouping.h"

#include <algorithm>
#include <array>

#include "analysis/figures/svg.h"
#include "src/base/strings.h"

namespace patchsweep {
namespace {

constexpr const char* arm_column = ":arm";

bool describes_patch(std::string_view column) {
  constexpr std::array columns{"patch", "site",   "layer",     "token",   "token_text", "token_role",
                               "scale", "window", "operation", "control", "draw"};
  return std::ranges::find(columns, column) != columns.end();
}

std::vector<std::string> default_by(const std::vector<JobRows>& jobs) {
  std::vector<std::string> by;
  if (jobs.size() > 1) by.emplace_back("job");
  for (const std::string& name : jobs[0].variables()) {
    const auto is_listed = [&](const JobRows& job) {
      return std::ranges::count(job.variables(), name) > 0 && !job.is_from_table(name);
    };
    if (std::ranges::all_of(jobs, is_listed)) by.push_back(name);
  }
  if (std::ranges::any_of(jobs, [](const JobRows& job) { return job.record().patches > 1; }))
    by.emplace_back("patch");
  if (std::ranges::all_of(jobs, [](const JobRows& job) { return job.record().has_operations; }))
    by.emplace_back("operation");
  by.insert(by.end(), {"site", "layer", "token", "scale", "window"});
  return by;
}

}  // namespace

void scan_grouped(const JobRows& job, const AnalysisSpec& spec, const std::vector<std::string>& by,
                  const std::vector<std::string>& columns,
                  const std::function<void(const GroupedRow&)>& use) {
  const Table known{.columns = job.exported_columns()};
  std::vector<std::string> scanned{JobRows::patch_index, JobRows::cell_identity, ":control"};
  // Each returns a value from a scanned row.
  using Picker = std::function<std::string(const Row&)>;
  const auto picker = [&](const std::string& name) -> Picker {
    const bool is_stored = name.starts_with(':');
    const std::optional<size_t> column =
        is_stored ? std::nullopt : spec.find_column(known, name, job.record().name);
    if (!column && name == "job") return [&](const Row&) { return job.record().name; };
    if (!column && (name == "arm" || name == arm_column)) {
      return [names_controls = name == arm_column](const Row& row) -> std::string {
        return row[0].empty()                      ? "baseline"
               : names_controls && !row[2].empty() ? row[2] + " control"
                                                   : "patched";
      };
    }
    scanned.push_back(column ? known.columns[*column] : is_stored ? name : JobRows::patch_index);
    return [index = scanned.size() - 1](const Row& row) { return row[index]; };
  };
  std::vector<Picker> group(by.size());
  std::ranges::transform(by, group.begin(), picker);
  std::vector<Picker> values(columns.size());
  std::ranges::transform(columns, values.begin(), picker);
  std::vector<Picker> target;
  const TextTemplate target_text = spec.target.value_or(TextTemplate());
  target.reserve(target_text.parts.size());
  for (const TextTemplate::Part& part : target_text.parts)
    target.push_back(part.is_variable ? picker(part.text) : [text = part.text](const Row&) { return text; });

  GroupedRow grouped{.group = Row(by.size()), .values = Row(columns.size())};
  job.scan(scanned, [&](const Row& row) {
    for (size_t i = 0; i < group.size(); ++i) grouped.group[i] = group[i](row);
    for (size_t i = 0; i < values.size(); ++i) grouped.values[i] = values[i](row);
    grouped.is_patched = !row[0].empty();
    grouped.cell = row[1];
    grouped.target.clear();
    for (const Picker& part : target) grouped.target += part(row);
    use(grouped);
  });
}

Grouping::Grouping(const AnalysisSpec& spec, const std::vector<JobRows>& jobs,
                   const std::vector<std::string>& also)
    : columns_(spec.by.value_or(default_by(jobs))),
      has_own_arm_(std::ranges::count(jobs[0].variables(), "arm") > 0) {
  if (!spec.by) {
    // These would part the sides: a position differs with the length of what is compared.
    if (spec.contrast) std::erase(columns_, spec.contrast->variable);
    if (spec.contrast) std::erase(columns_, "token");
    for (const std::string& column : spec.pair) std::erase(columns_, column);
    if (spec.cluster) std::erase(columns_, *spec.cluster);
  }
  for (const std::string& column : also) {
    if (std::ranges::count(columns_, column) == 0) columns_.push_back(column);
  }
  if (!has_own_arm_) std::erase(columns_, "arm");
  columns_.emplace_back(arm_column);
}

Row Grouping::header() const {
  return joined({columns_.begin(), columns_.end() - 1}, {has_own_arm_ ? "patch_arm" : "arm"});
}

size_t Grouping::index_of(std::string_view column) const {
  return std::find(columns_.begin(), columns_.end() - 1, column) - columns_.begin();
}

Row Grouping::baseline_of(Row key) const {
  for (size_t column = 0; column < key.size(); ++column) {
    if (describes_patch(columns_[column])) key[column].clear();
  }
  key.back() = "baseline";
  return key;
}

Row Grouping::without(Row key, const std::vector<std::string>& columns) const {
  for (const std::string& column : columns) key[index_of(column)].clear();
  return key;
}

std::string Grouping::subject(const Row& key) const {
  return describe_group(columns_, key, [&](size_t column) {
    return column + 1 < key.size() && !describes_patch(columns_[column]);
  });
}

std::string Grouping::arm(const Row& key) const {
  if (!is_patched(key) && !is_control(key)) return "no patch";
  const std::string patch =
      describe_group(columns_, key, [&](size_t column) { return describes_patch(columns_[column]); });
  return patch.empty() ? key.back() : is_control(key) ? key.back() + ", " + patch : patch;
}

Section::Headline Grouping::headline(const Row& key, std::string_view measure) const {
  const auto is_place = [&](size_t column) {
    return columns_[column] == "layer" ||
           (describes_patch(columns_[column]) && columns_[column].starts_with("token"));
  };
  Row placeless = key;
  for (size_t column = 0; column < key.size(); ++column) {
    if (is_place(column)) placeless[column].clear();
  }
  return {.subject = fmt::format("{}{}{}", measure, subject(key).empty() ? "" : ", ", subject(key)),
          .arm = arm(placeless),
          .place = describe_group(columns_, key, is_place)};
}

std::string Grouping::name(const Row& key) const {
  return subject(key).empty() ? arm(key) : subject(key) + "; " + arm(key);
}

std::string Grouping::opening(const Row& key) const {
  std::string text = subject(key).empty() ? "With" : fmt::format("For {}, with", subject(key));
  if (is_control(key)) return text + " the " + arm(key);
  text += is_patched(key) ? " the patch" : "out a patch";
  return is_patched(key) && arm(key) != "patched" ? text + " at " + arm(key) : text;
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

std::vector<double> adjust_by_family(const std::vector<Row>& keys, const std::vector<double>& p_values) {
  std::array<std::vector<double>, 2> families{p_values, p_values};
  for (size_t i = 0; i < keys.size(); ++i) families[Grouping::is_control(keys[i]) ? 0 : 1][i] = undefined;
  for (std::vector<double>& family : families) family = holm_adjusted(family);
  for (size_t i = 0; i < keys.size(); ++i) {
    if (Grouping::is_control(keys[i])) families[0][i] = families[1][i];
  }
  return families[0];
}

bool has_paired_samples(const AnalysisInput& input) {
  return std::ranges::all_of(input.jobs, [](const JobRows& job) { return job.record().is_paired; });
}

bool hides_texts(const AnalysisInput& input) {
  return !input.spec.shows_texts && std::ranges::any_of(input.jobs, [](const JobRows& job) {
    return std::ranges::any_of(job.record().axes, &AxisRecord::is_table);
  });
}

Row joined(Row first, const Row& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

}  // namespace patchsweep
