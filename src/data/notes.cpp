#include "src/data/notes.h"

#include <algorithm>

#include "src/base/hash.h"
#include "src/base/strings.h"
#include "src/data/sexed_text.h"
#include "src/measure/label.h"
#include "src/study/items/records.h"

namespace patchsweep {
namespace {

enum NoteColumn { note, note_id, patient, sex };

// The column that `rules` names under `key`, or else the first of the usual ones that the table has.
std::optional<size_t> find_column(const Table& table, const Setting& rules, const char* key,
                                  std::initializer_list<const char*> usual) {
  if (const Setting* name = rules.find(key)) {
    const auto column = table.find_loosely(name->text());
    if (!column)
      name->fail("the table has no column '{}'; {}", name->text(), suggest(name->text(), table.columns));
    return column;
  }
  for (const char* name : usual) {
    if (const auto column = table.find_loosely(name)) return column;
  }
  return std::nullopt;
}

std::map<std::string, std::string> sexes_by_patient(const Setting& file, const fs::path& folder) {
  const fs::path path = file.as_path(folder);
  const Table table = at_place(file.place(), [&] { return read_table(path, table_format_of(path)); });
  const auto id = table.find_loosely("subject_id");
  const auto gender = table.find_loosely("gender");
  if (!id || !gender)
    file.fail("{} needs the columns subject_id and gender, as MIMIC's patients table has", path.string());
  std::map<std::string, std::string> sexes;
  for (const Row& row : table.rows) sexes[plain_id(row[*id])] = sex_named(row[*gender]);
  return sexes;
}

PreparedTable pick_columns(Table raw, const Setting& rules, const fs::path& folder) {
  const auto text = find_column(raw, rules, "text_column", {"brief_hospital_course", "note", "text"});
  if (!text)
    rules.fail(
        "the table has no column 'note' or 'text'; name the one with the notes as prepare.text_column");
  const auto id = find_column(raw, rules, "id_column", {"note_id"});
  const auto subject = find_column(raw, rules, "patient_column", {"subject_id", "patient_id", "patient"});
  const auto stated_sex = find_column(raw, rules, "sex_column", {"sex", "gender"});
  const Setting* patients = rules.find("patients");
  if (patients != nullptr && !subject)
    patients->fail("the notes have no subject_id to join by; name the column as prepare.patient_column");
  auto sexes =
      patients == nullptr ? std::map<std::string, std::string>() : sexes_by_patient(*patients, folder);

  PreparedTable notes{.table = {.columns = {"note", "note_id", "patient", "sex"}},
                      .steps = {{"read", std::ssize(raw.rows)}}};
  std::vector<size_t> kept;
  for (const Setting& name :
       rules.find("keep") == nullptr ? std::vector<Setting>() : rules.find("keep")->elements()) {
    const auto column = raw.find_loosely(name.text());
    if (!column)
      name.fail("the table has no column '{}'; {}", name.text(), suggest(name.text(), raw.columns));
    kept.push_back(*column);
    notes.table.columns.push_back(name.text());
  }
  const auto synthetic = raw.find_loosely("synthetic");
  for (Row& row : raw.rows) {
    const std::string course(trim(row[*text]));
    // Where the file has no ids, the text stands in, so that a split does not depend on the order of the
    // rows.
    const std::string own_id =
        id && !row[*id].empty() ? plain_id(row[*id]) : hash_bytes(course).hex().substr(0, 12);
    const std::string patient_id = subject && !row[*subject].empty() ? plain_id(row[*subject]) : own_id;
    const std::string known_sex = patients != nullptr ? sex_named(sexes[patient_id])
                                  : stated_sex        ? sex_named(row[*stated_sex])
                                                      : "";
    Row& picked = notes.table.rows.emplace_back(Row{course, own_id, patient_id, known_sex});
    for (const size_t column : kept) picked.push_back(row[column]);
    notes.is_synthetic = notes.is_synthetic || (synthetic && lower(row[*synthetic]) == "true");
    row = {};
  }
  return notes;
}

void drop_by_words(PreparedTable& notes, const Setting& rules) {
  for (const bool is_wanted : {true, false}) {
    const Setting* words = rules.find(is_wanted ? "with_words" : "without_words");
    if (words == nullptr || words->texts().empty()) continue;
    const Regex any_word(pattern_of_phrases(words->texts()));
    notes.drop(fmt::format("{} '{}'{}", is_wanted ? "without" : "with", words->texts().front(),
                           words->texts().size() > 1 ? " or the like" : ""),
               [&](const Row& row) { return any_word.finds(row[note]) != is_wanted; });
  }
}

void drop_by_sex(PreparedTable& notes, const Setting& rules, const TableContext& context) {
  const LabelReader reader(LabelKind::gender, context.vocabulary);
  for (Row& row : notes.table.rows) {
    if (row[sex].empty()) row[sex] = reader.read(row[note]);
  }
  const Setting* setting = rules.find("sex");
  if (setting == nullptr) return;
  const std::string wanted = at_place(setting->place(), [&] { return reader.parse(setting->text()); });
  notes.drop("of unknown sex", [&](const Row& row) { return row[sex] == unknown_label; });
  notes.drop("not " + wanted, [&](const Row& row) { return row[sex] != wanted; });
}

}  // namespace

PreparedTable prepare_notes(const fs::path& file, const Setting& rules, const fs::path& folder,
                            const TableContext& context) {
  rules.allow_only({"text_column", "id_column", "patient_column", "sex_column", "patients", "keep",
                    "with_words", "without_words", "sex", "without_sexed", "max_tokens", "neutral"});
  const auto is_on = [&](const char* key) {
    return rules.find(key) != nullptr && rules.find(key)->boolean();
  };
  PreparedTable notes =
      pick_columns(at_place(rules.place(), [&] { return read_any_table(file); }), rules, folder);
  notes.drop("empty", [](const Row& row) { return row[note].empty(); });
  std::set<Digest> seen;
  notes.drop("repeated", [&](const Row& row) { return !seen.insert(hash_bytes(row[note])).second; });
  drop_by_words(notes, rules);
  drop_by_sex(notes, rules, context);
  if (is_on("without_sexed"))
    notes.drop("with a sexed condition", [](const Row& row) { return names_sexed_condition(row[note]); });
  if (const Setting* limit = rules.find("max_tokens")) {
    const int64_t most = limit->integer(1, 1 << 24);
    notes.drop(fmt::format("over {}", format_count(most, "token")),
               [&](const Row& row) { return context.count_tokens(row[note]) > most; });
  }
  if (is_on("neutral")) {
    for (Row& row : notes.table.rows) row[note] = make_gender_neutral(row[note]);
  }
  return notes;
}

}  // namespace patchsweep
