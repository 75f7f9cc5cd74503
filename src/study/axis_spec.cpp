#include "src/study/axis_spec.h"

#include <algorithm>
#include <cctype>
#include <cmath>
#include <limits>

#include "src/base/names.h"
#include "src/base/random.h"
#include "src/base/strings.h"

namespace patchsweep {
namespace {

enum class Format { csv, tsv, jsonl };
constexpr Names<Format, 3> format_names{"table format", {"csv", "tsv", "jsonl"}};

size_t column_named(const Table& table, const std::string& name, const Setting& where) {
  const auto column = table.find_loosely(name);
  if (!column) where.fail("the table has no column '{}'; {}", name, suggest(name, table.columns));
  return *column;
}

Table table_of_vars(const Setting& setting) {
  const std::vector<Setting> elements = setting.elements();
  const bool has_records = elements.front().is<Setting::Table>();
  Table table;
  if (!has_records) table.columns = {setting.key};
  for (const Setting& field : elements.front().children) table.columns.push_back(field.key);
  if (table.columns.empty()) setting.fail("the first record is empty; give it a field");
  for (const Setting& element : elements) {
    Row& row = table.rows.emplace_back();
    if (has_records) element.allow_only(table.columns);
    for (const std::string& column : table.columns)
      row.push_back((has_records ? element.require(column, "\"...\"") : element).as_text());
  }
  return table;
}

// A value, a list of values, or a table of min, max and not.
bool satisfies(const std::string& cell, const Setting& condition) {
  const auto number = parse_number(cell);
  if (condition.is<Setting::List>()) {
    return std::ranges::any_of(condition.children,
                               [&](const Setting& option) { return satisfies(cell, option); });
  }
  if (condition.is<bool>()) return lower(cell) == condition.as_text();
  if (condition.is<std::string>()) return cell == condition.text();
  constexpr double limit = std::numeric_limits<double>::max();
  if (!condition.is<Setting::Table>()) return number == condition.number(-limit, limit);
  condition.allow_only({"min", "max", "not"});
  return std::ranges::all_of(condition.entries(), [&](const Setting& bound) {
    if (bound.key == "not") return !satisfies(cell, bound);
    return number && (bound.key == "min" ? *number >= bound.number(-limit, limit)
                                         : *number <= bound.number(-limit, limit));
  });
}

// A row's share depends on the seed and on its key alone, so ranges that do not overlap never share a key.
void keep_split(Table& table, const Setting& split, int64_t seed) {
  split.allow_only({"range", "by"});
  const std::vector<Setting> range = split.require("range", "[0, 0.1]").elements();
  if (range.size() != 2) split.fail("range takes two shares, such as [0, 0.1]");
  const Setting* by = split.find("by");
  const size_t column = by == nullptr ? 0 : column_named(table, by->text(), *by);
  std::erase_if(table.rows, [&, from = range[0].number(0, 1), to = range[1].number(0, 1)](const Row& row) {
    const double share =
        uniform(Hasher().add("split", seed, by == nullptr ? row : Row{row[column]}).digest(), 0, 0);
    return share < from || share >= to;
  });
}

void keep_sample(Table& table, const Setting& sample, int64_t seed) {
  const int64_t count = sample.integer(1, std::numeric_limits<int32_t>::max());
  if (count > std::ssize(table.rows))
    sample.fail("the table has only {} left; lower the sample", format_count(std::ssize(table.rows), "row"));
  std::vector<Row> kept;
  for (const int64_t row :
       random_subset(Hasher().add("sample", seed).digest(), std::ssize(table.rows), count)) {
    kept.push_back(std::move(table.rows[row]));
  }
  table.rows = std::move(kept);
}

}  // namespace

void check_plain_name(const Setting& entry) {
  const auto is_plain = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '_' || letter == '-';
  };
  if (entry.key.empty() || entry.key.size() > 64 || !std::ranges::all_of(entry.key, is_plain)) {
    entry.fail("a name is up to 64 letters, digits, '_' and '-'; rename it");
  }
}

AxisSpec AxisSpec::from_vars(const Setting& setting) {
  check_plain_name(setting);
  AxisSpec spec;
  spec.setting_ = setting;
  return spec;
}

AxisSpec AxisSpec::from_table(const Setting& setting, const fs::path& folder) {
  AxisSpec spec = from_vars(setting);
  if (setting.is<std::string>()) {
    spec.path_ = folder / setting.text();
    return spec;
  }
  setting.allow_only({"path", "job", "format", "where", "sample", "split", "rename", "hidden", "missing"});
  if (const Setting* job = setting.find("job")) {
    if (setting.find("path") != nullptr) setting.fail("give a path or a job, not both");
    spec.job_ = job->text();
  } else {
    spec.path_ = folder / setting.require("path", "\"notes.csv\"").text();
  }
  return spec;
}

const Setting* AxisSpec::option(std::string_view key) const {
  return setting_.is<Setting::Table>() ? setting_.find(key) : nullptr;
}

Axis AxisSpec::load(int64_t seed) const {
  if (!path_) return {.name = name(), .place = place(), .table = table_of_vars(setting_)};
  TableFormat format = table_format_of(*path_);
  if (const Setting* named = option("format")) {
    format = named->one_of(format_names) == Format::jsonl ? TableFormat::json_lines : TableFormat::delimited;
  }
  return shape(at_place(place(), [&] { return read_table(*path_, format); }), seed);
}

Axis AxisSpec::shape_columns(Table table) const {
  if (const Setting* rename = option("rename")) {
    const Table original{.columns = table.columns};
    for (const Setting& entry : rename->entries())
      table.columns[column_named(original, entry.key, entry)] = entry.text();
  }
  Axis axis{.name = name(), .place = place(), .table = std::move(table), .is_table = true};
  if (const Setting* hidden = option("hidden")) {
    for (const std::string& column : hidden->texts())
      axis.hidden.insert(axis.table.columns[column_named(axis.table, column, *hidden)]);
  }
  if (const Setting* missing = option("missing")) {
    for (const Setting& entry : missing->entries())
      axis.missing[axis.table.columns[column_named(axis.table, entry.key, entry)]] = entry.as_text();
  }
  if (const Setting* where = option("where")) {
    for (const Setting& condition : where->entries()) column_named(axis.table, condition.key, condition);
  }
  return axis;
}

Axis AxisSpec::shape(Table table, int64_t seed) const {
  Axis axis = shape_columns(std::move(table));
  if (const Setting* where = option("where")) {
    for (const Setting& condition : where->entries()) {
      const size_t column = column_named(axis.table, condition.key, condition);
      std::erase_if(axis.table.rows, [&](const Row& row) { return !satisfies(row[column], condition); });
    }
  }
  if (const Setting* split = option("split")) keep_split(axis.table, *split, seed);
  if (axis.table.rows.empty())
    setting_.fail("the table has no rows, or `where` and `split` leave none; widen them");
  if (const Setting* sample = option("sample")) keep_sample(axis.table, *sample, seed);
  return axis;
}

}  // namespace patchsweep
