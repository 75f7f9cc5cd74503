#include <algorithm>
#include <unordered_map>

#include "src/base/strings.h"
#include "src/data/visits.h"
#include "src/io/regex.h"
#include "src/study/items/records.h"

namespace patchsweep {
namespace {

// PhysioNet ships the tables in ed/ and hosp/ of two data sets, so the folder may be one above both.
fs::path find_table(const fs::path& folder, const std::string& name) {
  constexpr int deepest = 4;
  if (!fs::is_directory(folder))
    throw InputError("{} is no folder; name the one that holds MIMIC-IV-ED", folder.string());
  std::map<fs::path, fs::path> by_folder;
  const auto options =
      fs::directory_options::follow_directory_symlink | fs::directory_options::skip_permission_denied;
  for (auto entry = fs::recursive_directory_iterator(folder, options); entry != fs::end(entry); ++entry) {
    if (entry.depth() == deepest) entry.disable_recursion_pending();
    const std::string file = lower(entry->path().filename().string());
    if (!entry->is_regular_file()) continue;
    if (file == name + ".csv") by_folder[entry->path().parent_path()] = entry->path();
    if (file == name + ".csv.gz") by_folder.try_emplace(entry->path().parent_path(), entry->path());
  }
  if (by_folder.empty()) {
    throw InputError("{0} holds no {1}.csv or {1}.csv.gz{2}", folder.string(), name,
                     name == "patients" ? ", which comes with MIMIC-IV; name it as prepare.patients"
                                        : "; name the folder of MIMIC-IV-ED");
  }
  if (by_folder.size() > 1)
    throw InputError("both {} and {} could be meant; name a folder with one",
                     by_folder.begin()->second.string(), by_folder.rbegin()->second.string());
  return by_folder.begin()->second;
}

struct NamedTable {
  fs::path file;
  Table table = read_any_table(file);

  size_t column(const std::string& name) const {
    const std::optional<size_t> found = table.find_loosely(name);
    if (!found)
      throw InputError("{} has no column '{}'; use the file as PhysioNet ships it", file.string(), name);
    return *found;
  }
};

// MIMIC shifts each patient's dates, and gives the age in one of the shifted years.
std::unordered_map<std::string, double> birth_years(const NamedTable& patients) {
  const size_t id = patients.column("subject_id");
  const size_t age = patients.column("anchor_age");
  const size_t year = patients.column("anchor_year");
  std::unordered_map<std::string, double> years;
  for (const Row& row : patients.table.rows) {
    if (parse_number(row[age]) && parse_number(row[year]))
      years[plain_id(row[id])] = *parse_number(row[year]) - *parse_number(row[age]);
  }
  return years;
}

// Copies the named columns of a source row to their places in a visit.
class Copier {
 public:
  Copier(const NamedTable& source, const Table& visits, std::initializer_list<const char*> names) {
    for (const char* name : names) places_.emplace_back(source.column(name), *visits.find(name));
  }

  void operator()(const Row& from, Row& to) const {
    for (const auto& [source, target] : places_) to[target] = from[source];
  }

 private:
  std::vector<std::pair<size_t, size_t>> places_;
};

Table visits_at_triage(NamedTable triage) {
  Table visits{.columns = raw_visit_columns()};
  const Copier copy(triage, visits,
                    {"stay_id", "subject_id", "chiefcomplaint", "temperature", "heartrate", "resprate",
                     "o2sat", "sbp", "dbp", "pain", "acuity"});
  for (Row& row : triage.table.rows) {
    Row& visit = visits.rows.emplace_back();
    visit.reserve(visits.columns.size() + 1);
    visit.resize(visits.columns.size());
    copy(row, visit);
    row = Row();
  }
  return visits;
}

// Returns the number of stays whose patient is not in `born`.
int64_t join_stays(Table& visits, const NamedTable& stays,
                   const std::unordered_map<std::string, double>& born) {
  static const Regex four_digits(R"((?<!\d)\d{4}(?!\d))");
  const Copier copy(stays, visits, {"gender", "race", "arrival_transport", "disposition"});
  const size_t stay_id = stays.column("stay_id");
  const size_t arrived = stays.column("intime");
  std::unordered_map<std::string, const Row*> by_id;
  for (const Row& row : stays.table.rows) by_id[plain_id(row[stay_id])] = &row;
  const size_t own_id = *visits.find("stay_id");
  const size_t subject = *visits.find("subject_id");
  const size_t age = *visits.find("age");
  int64_t without_patient = 0;
  for (Row& visit : visits.rows) {
    const auto stay = by_id.find(plain_id(visit[own_id]));
    if (stay == by_id.end())
      throw InputError("{} lacks the stay in row {} of triage; use tables of one version",
                       stays.file.string(), &visit - visits.rows.data() + 1);
    copy(*stay->second, visit);
    const std::vector<std::string_view> years = four_digits.find_all((*stay->second)[arrived]);
    if (years.empty()) {
      throw InputError(
          "{}: the intime in row {} has no year of four digits; use the file as PhysioNet ships it",
          stays.file.string(), stay->second - stays.table.rows.data() + 1);
    }
    const auto birth = born.find(plain_id(visit[subject]));
    if (birth != born.end()) visit[age] = fmt::format("{}", *parse_number(years[0]) - birth->second);
    without_patient += birth == born.end() ? 1 : 0;
  }
  return without_patient;
}

}  // namespace

PreparedTable read_mimic_ed(const fs::path& folder, const Setting& rules, const fs::path& study_folder) {
  rules.allow_only({"patients"});
  const Setting* named = rules.find("patients");
  return at_place(rules.place(), [&] {
    const fs::path triage = find_table(folder, "triage");
    const fs::path patients =
        named != nullptr ? named->as_path(study_folder) : find_table(folder, "patients");
    const auto born = birth_years({patients});
    Table raw = visits_at_triage({triage});
    const int64_t without_patient = join_stays(raw, {find_table(folder, "edstays")}, born);
    if (without_patient > 0 && without_patient == std::ssize(raw.rows))
      throw InputError("{} has none of these stays' patients; use the MIMIC-IV of the same version",
                       patients.string());
    PreparedTable visits = at_place(triage.string(), [&] { return clean_visits(std::move(raw)); });
    if (without_patient > 0)
      visits.remarks.push_back(
          fmt::format("not in patients, so of no age: {}", format_count(without_patient)));
    return visits;
  });
}

}  // namespace patchsweep
