#include "src/data/visits.h"

#include <algorithm>
#include <unordered_set>

#include "src/base/strings.h"
#include "src/data/vitals.h"
#include "src/study/items/records.h"
#include "src/study/items/table_rules.h"

namespace patchsweep {
namespace {

enum VisitColumn {
  stay_id,
  subject_id,
  gender,
  race,
  chiefcomplaint,
  age,
  temperature,
  heartrate,
  resprate,
  o2sat,
  sbp,
  dbp,
  pain,
  arrival_transport,
  acuity,
  disposition,
  race_group
};

// By how MIMIC's names start. It files PORTUGUESE under no race, and so do we.
std::string group_of(std::string_view race_text) {
  static const std::vector<std::pair<std::string, std::string>> starts{
      {"white", "white"},    {"caucasian", "white"},          {"black", "black"},     {"african", "black"},
      {"asian", "asian"},    {"hispanic", "hispanic"},        {"latin", "hispanic"},  {"unknown", "unknown"},
      {"unable", "unknown"}, {"patient declined", "unknown"}, {"declined", "unknown"}};
  const std::string text = lower(race_text);
  const auto found =
      std::ranges::find_if(starts, [&](const auto& entry) { return text.starts_with(entry.first); });
  return found != starts.end() ? found->second : text.empty() ? "unknown" : "other";
}

}  // namespace

const std::vector<std::string>& raw_visit_columns() {
  static const std::vector<std::string> columns{"stay_id",
                                                "subject_id",
                                                "gender",
                                                "race",
                                                "chiefcomplaint",
                                                "age",
                                                "temperature",
                                                "heartrate",
                                                "resprate",
                                                "o2sat",
                                                "sbp",
                                                "dbp",
                                                "pain",
                                                "arrival_transport",
                                                "acuity",
                                                "disposition"};
  return columns;
}

PreparedTable clean_visits(Table raw) {
  PreparedTable visits{.table = std::move(raw), .hidden = {acuity, disposition}};
  visits.table.columns.emplace_back("race_group");
  for (size_t column = gender; column <= arrival_transport; ++column) visits.missing[column] = "not recorded";
  // Such as a spreadsheet's row of units or totals.
  const auto is_no_visit = [](const Row& row) {
    return is_blank(row[stay_id]) && is_blank(row[gender]) && is_blank(row[chiefcomplaint]);
  };
  if (const auto count = std::erase_if(visits.table.rows, is_no_visit); count > 0)
    visits.remarks.push_back(fmt::format("rows with no stay, gender or complaint, so left out: {}", count));
  VitalsReader vitals;
  std::unordered_set<std::string> stays;
  std::unordered_set<std::string> patients;
  int64_t odd_acuities = 0;
  for (Row& row : visits.table.rows) {
    for (std::string& cell : row) {
      if (is_blank(cell)) cell.clear();
    }
    row[stay_id] = row[stay_id].empty() ? fmt::format("row {}", stays.size() + 1) : plain_id(row[stay_id]);
    if (!stays.insert(row[stay_id]).second)
      throw InputError("row {} repeats an earlier row's stay_id; keep one row for each stay",
                       stays.size() + 1);
    row[subject_id] = row[subject_id].empty() ? "stay " + row[stay_id] : plain_id(row[subject_id]);
    patients.insert(row[subject_id]);
    if (const std::string sex = sex_named(row[gender]); sex != unknown_label) row[gender] = sex;
    for (size_t column = age; column < pain; ++column)
      row[column] = vitals.read(visits.table.columns[column], row[column]);
    row[pain] = vitals.read_pain(row[pain]);
    const double level = parse_number(row[acuity]).value_or(0);
    const bool is_level = level >= 1 && level <= 5 && level == static_cast<int>(level);
    odd_acuities += !is_level && !row[acuity].empty() ? 1 : 0;
    row[acuity] = is_level ? std::to_string(static_cast<int>(level)) : "";
    row.push_back(group_of(row[race]));
  }
  visits.remarks.push_back(fmt::format("read {} of {}", format_count(std::ssize(stays), "stay"),
                                       format_count(std::ssize(patients), "patient")));
  for (const auto& [what, count] : vitals.counts())
    visits.remarks.push_back(fmt::format("{}: {}", what, format_count(count)));
  if (odd_acuities > 0)
    visits.remarks.push_back(fmt::format("acuity not 1 to 5, so left out: {}", format_count(odd_acuities)));
  return visits;
}

PreparedTable read_visits(const fs::path& file, const Setting& rules) {
  const std::vector<std::string>& columns = raw_visit_columns();
  rules.allow_only(columns);
  Table own = at_place(rules.place(), [&] { return read_any_table(file); });
  std::vector<std::optional<size_t>> sources;
  for (const std::string& name : columns) {
    const Setting* mapped = rules.find(name);
    const bool is_waived = mapped != nullptr && mapped->is<bool>() && !mapped->boolean();
    sources.push_back(is_waived           ? std::nullopt
                      : mapped != nullptr ? column_named(own, mapped->text(), *mapped)
                                          : own.find_loosely(name));
    const size_t column = sources.size() - 1;
    if (!sources.back() && !is_waived && column >= gender && column <= pain)
      rules.fail("{0} has no column '{1}'; name it as prepare.{1} = \"...\", or write prepare.{1} = false",
                 file.string(), name);
  }
  for (const size_t secret : {acuity, disposition}) {
    const std::optional<size_t> source =
        sources[secret] ? sources[secret] : own.find_loosely(columns[secret]);
    if (source && std::count(sources.begin(), sources.begin() + acuity, source) > 0)
      rules.fail("the {} may not reach a prompt, so no other variable can take its column", columns[secret]);
  }
  const std::optional<size_t> synthetic = own.find_loosely("synthetic");
  const bool is_synthetic = synthetic && std::ranges::any_of(own.rows, [&](const Row& row) {
                              return lower(row[*synthetic]) == "true";
                            });
  for (Row& row : own.rows) {
    Row picked;
    picked.reserve(columns.size() + 1);
    for (const std::optional<size_t>& source : sources) picked.push_back(source ? row[*source] : "");
    row = std::move(picked);
  }
  own.columns = columns;
  PreparedTable visits = at_place(file.string(), [&] { return clean_visits(std::move(own)); });
  visits.is_synthetic = is_synthetic;
  return visits;
}

}  // namespace patchsweep
