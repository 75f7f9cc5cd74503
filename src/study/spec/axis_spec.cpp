#include "src/study/spec/axis_spec.h"

#include <algorithm>
#include <cctype>

#include "src/base/names.h"
#include "src/base/strings.h"
#include "src/data/notes.h"
#include "src/data/professions.h"
#include "src/data/proxies.h"
#include "src/data/visits.h"
#include "src/measure/label.h"
#include "src/study/items/cell_values.h"
#include "src/study/items/table_rules.h"

namespace patchsweep {
namespace {

enum class Format { csv, tsv, jsonl, notes, professions, mimic_ed, visits, proxies };
constexpr Names<Format, 8> format_names{
    "table format", {"csv", "tsv", "jsonl", "notes", "professions", "mimic-ed", "visits", "proxies"}};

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

void add_labels(Table& table, const Setting& kind, const Vocabulary& vocabulary) {
  const LabelReader reader(kind.one_of(label_kinds), vocabulary);
  const size_t text = column_named(table, "text", kind);
  // The rows of a job that itself took labelled rows have a label already, which is that of another text.
  if (!table.find("label")) table.columns.emplace_back("label");
  const size_t label = *table.find("label");
  for (Row& row : table.rows) {
    row.resize(table.columns.size());
    row[label] = reader.read(row[text]);
  }
}

std::string describe_steps(const PreparedTable& prepared) {
  std::string text = format_count(prepared.steps.front().second, "row");
  for (auto step = prepared.steps.begin() + 1; step != prepared.steps.end(); ++step)
    text += fmt::format("{} {} {}", step == prepared.steps.begin() + 1 ? "; dropped" : ",",
                        format_count(step->second), step->first);
  return prepared.steps.size() == 1
             ? text
             : fmt::format("{}; {} left", text, format_count(std::ssize(prepared.table.rows)));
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
  spec.folder_ = folder;
  if (setting.is<std::string>()) {
    spec.path_ = setting.as_path(folder);
    return spec;
  }
  setting.allow_only({"path", "job", "format", "prepare", "label", "where", "sample", "split", "rename",
                      "hidden", "missing", "shareable", "verbatim", "dates"});
  if (const Setting* prepare = setting.find("prepare")) {
    const Setting* format = setting.find("format");
    if (format == nullptr || format->one_of(format_names) < Format::notes ||
        format->one_of(format_names) == Format::professions)
      prepare->fail(
          "only the formats notes, mimic-ed, visits and proxies take these rules; name one as `format`");
  }
  if (const Setting* job = setting.find("job")) {
    if (setting.find("path") != nullptr) setting.fail("give a path or a job, not both");
    spec.job_ = job->text();
  } else {
    spec.path_ = setting.require("path", "\"notes.csv\"").as_path(folder);
  }
  return spec;
}

std::vector<AxisSpec> parse_axes(const Setting& owner, const fs::path& folder) {
  std::vector<AxisSpec> axes;
  if (const Setting* vars = owner.find("vars")) {
    for (const Setting& entry : vars->entries()) axes.push_back(AxisSpec::from_vars(entry));
  }
  if (const Setting* tables = owner.find("tables")) {
    for (const Setting& entry : tables->entries()) {
      if (std::ranges::count(axes, entry.key, &AxisSpec::name) > 0)
        entry.fail("vars has this name too; rename one");
      axes.push_back(AxisSpec::from_table(entry, folder));
    }
  }
  return axes;
}

const Setting* AxisSpec::option(std::string_view key) const {
  return setting_.is<Setting::Table>() ? setting_.find(key) : nullptr;
}

PreparedTable AxisSpec::read(TableContext& context) const {
  const Setting* named = option("format");
  const Format usual = table_format_of(*path_) == TableFormat::json_lines ? Format::jsonl : Format::csv;
  const Format format = named == nullptr ? usual : named->one_of(format_names);
  const Setting none{.path = setting_.path, .source = setting_.source};
  const Setting& rules = option("prepare") == nullptr ? none : *option("prepare");
  if (format == Format::mimic_ed) return read_mimic_ed(*path_, rules, folder_);
  if (format == Format::visits) return read_visits(*path_, rules);
  if (format == Format::proxies) return read_proxies(*path_, rules);
  if (format == Format::notes) {
    const std::string key = path_->string() + rules.as_json();
    if (!context.notes.contains(key)) context.notes[key] = prepare_notes(*path_, rules, folder_, context);
    return context.notes[key];
  }
  PreparedTable prepared{.table = at_place(place(), [&] {
                           if (format == Format::professions) return read_professions(*path_);
                           return read_table(*path_, format == Format::jsonl ? TableFormat::json_lines
                                                                             : TableFormat::delimited);
                         })};
  standardize_values(prepared.table, setting_);
  return prepared;
}

Axis AxisSpec::load(TableContext& context) const {
  if (!path_) return {.name = name(), .place = place(), .table = table_of_vars(setting_)};
  return shape(read(context), context);
}

Axis AxisSpec::shape_columns(Table table, const TableContext& context) const {
  if (const Setting* label = option("label")) add_labels(table, *label, context.vocabulary);
  if (const Setting* rename = option("rename")) {
    const Table original{.columns = table.columns};
    for (const Setting& entry : rename->entries())
      table.columns[column_named(original, entry.key, entry)] = entry.text();
  }
  Axis axis{.name = name(), .place = place(), .table = std::move(table), .is_table = true};
  if (const Setting* shareable = option("shareable")) axis.is_shareable = shareable->boolean();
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

Axis AxisSpec::shape(PreparedTable prepared, const TableContext& context) const {
  if (prepared.steps.empty()) prepared.steps.emplace_back("read", std::ssize(prepared.table.rows));
  Axis axis = shape_columns(std::move(prepared.table), context);
  prepared.table = std::move(axis.table);
  for (const size_t column : prepared.hidden) axis.hidden.insert(prepared.table.columns[column]);
  for (const auto& [column, text] : prepared.missing)
    axis.missing.try_emplace(prepared.table.columns[column], text);
  if (const Setting* where = option("where")) {
    for (const Setting& condition : where->entries()) {
      const size_t column = column_named(prepared.table, condition.key, condition);
      prepared.drop("by " + condition.key,
                    [&](const Row& row) { return !satisfies(row[column], condition); });
    }
  }
  const auto thin_out = [&](const char* key, const auto& keep) {
    if (option(key) == nullptr) return;
    const int64_t before = std::ssize(prepared.table.rows);
    keep(prepared.table, *option(key), context.seed);
    prepared.steps.emplace_back(fmt::format("outside the {}", key), before - std::ssize(prepared.table.rows));
  };
  thin_out("split", keep_split);
  if (prepared.table.rows.empty())
    setting_.fail("the table has no rows, or its rules leave none ({}); widen them",
                  describe_steps(prepared));
  thin_out("sample", keep_sample);
  axis.origin =
      fmt::format("{}: {}", job_ ? "the job " + *job_ : path_->filename().string(), describe_steps(prepared));
  for (const std::string& remark : prepared.remarks) axis.origin += "; " + remark;
  axis.is_synthetic = prepared.is_synthetic;
  axis.table = std::move(prepared.table);
  return axis;
}

}  // namespace patchsweep
