#include "src/store/manifest.h"

#include <fmt/ranges.h>

#include "src/io/json.h"

namespace patchsweep {

// Some runs of format 1 have no `per_unit`. Their units are one batch each, which is its default.
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(BatchBudget, samples, tokens, bytes, per_unit)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(StudyRecord, file, text, overrides, presets, vocabulary_text,
                                                wording_text, syntax)

}  // namespace patchsweep

namespace patchsweep::store {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(ModelRecord, name, commit, family, dtype, layers, sha256,
                                                endpoint, request_changes, base, base_commit, quantization,
                                                uses_long_rope, folder, revision, base_revision, edit_of)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(AxisRecord, name, is_table, origin, is_synthetic, columns,
                                                numbered, sha256)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(LaunchRecord, started, seconds, ranks, tp, threads, devices,
                                                hosts, budget, versions, notes)

namespace {

constexpr Names<ColumnType, 6> column_types{
    "type of column", {"integer", "identity", "number", "text", "vector", "row_number"}};
constexpr Names<ColumnRole, 7> column_roles{
    "role of a column",
    {"bookkeeping", "variable", "grid_axis", "grid_place", "row_label", "row_note", "outcome"}};

// Each of these lists a record's keys once, for both writing and reading.
void each_key(auto& choice, const auto& use, std::type_identity<ChoiceRecord>) {
  use("patch", choice.patch);
  use("selector", choice.selector);
  use("key", choice.key);
  use("by", choice.by);
  use("from", choice.from);
  use("at", choice.at);
  use("rule", choice.rule);
  use("layers", choice.point.layers);
  use("heads", choice.point.heads);
  use("tokens", choice.point.tokens);
  use("scale", choice.point.scale);
  use("window", choice.point.window);
  use("score", choice.score);
}

void each_key(auto& manifest, const auto& use, std::type_identity<Manifest>) {
  use("sequence", manifest.sequence);
  use("run_id", manifest.run_id);
  use("study_file", manifest.study.file);
  use("study_text", manifest.study.text);
  use("overrides", manifest.study.overrides);
  use("presets", manifest.study.presets);
  use("vocabulary_text", manifest.study.vocabulary_text);
  use("wording_text", manifest.study.wording_text);
  use("study_syntax", manifest.study.syntax);
  use("earlier_studies", manifest.earlier_studies);
  use("seed", manifest.seed);
  use("planned_jobs", manifest.planned_jobs);
  use("jobs", manifest.jobs);
  use("launches", manifest.launches);
  use("first_revisions", manifest.first_revisions);
  use("jobs_being_redone", manifest.jobs_being_redone);
}

template <class Record>
io::Json json_of(const Record& record) {
  io::Json json;
  each_key(
      record, [&](const char* key, const auto& value) { json[key] = value; }, std::type_identity<Record>());
  return json;
}

// A key that the first release did not write keeps its default.
template <class Record>
Record record_in(const io::Json& json) {
  Record record;
  const auto read = [&](const char* key, auto& value) {
    if (json.contains(key)) json[key].get_to(value);
  };
  each_key(record, read, std::type_identity<Record>());
  return record;
}

// Up to 0.2.0, no study gave its syntax, `results_version` had another name, and each key of a fingerprint
// was a phrase whose first word is today's key.
io::Json with_todays_keys(io::Json manifest) {
  if (manifest.contains("study_syntax")) return manifest;
  manifest["study_syntax"] = 1;
  manifest.emplace("earlier_studies", io::Json::array());
  for (io::Json& study : manifest["earlier_studies"]) study["syntax"] = 1;
  for (io::Json& job : manifest.at("jobs")) {
    job["results_version"] = job.value("corrections", 0);
    io::Json fingerprint = io::Json::object();
    for (const auto& [phrase, hash] : job["fingerprint"].items())
      fingerprint[phrase.substr(0, phrase.find(' '))] = hash;
    job["fingerprint"] = std::move(fingerprint);
  }
  return manifest;
}

}  // namespace

void to_json(io::Json& json, const ChoiceRecord& choice) { json = json_of(choice); }
void from_json(const io::Json& json, ChoiceRecord& choice) { choice = record_in<ChoiceRecord>(json); }

void to_json(io::Json& json, const ColumnSpec& column) {
  json = {
      {"name", column.name}, {"type", column_types.of(column.type)}, {"role", column_roles.of(column.role)}};
}

void from_json(const io::Json& json, ColumnSpec& column) {
  column.name = json.at("name");
  column.type = column_types.parse(json.at("type").get<std::string>());
  column.role = column_roles.parse(json.at("role").get<std::string>());
}

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(JobRecord, name, kind, model, prompts, answers, answer_tokens,
                                                axes, items, patches, onward_from, fingerprint, choices,
                                                has_operations, has_controls, is_paired, opens_thought,
                                                source_tables, revision, columns, has_heads, source_names,
                                                swaps, prompt_variables, fitted_concept, groups, held,
                                                results_version, thoughts)

std::string ModelRecord::particulars() const {
  std::vector<std::string> found;
  if (!edit_of.empty()) {
    found.push_back("an edit of " + edit_of);
  } else if (!base.empty()) {
    found.push_back(fmt::format("an adapter on {}{}", base,
                                base_commit.empty() ? "" : " at " + base_commit.substr(0, 12)));
  }
  if (!quantization.empty()) found.push_back((base.empty() ? "" : "which is ") + quantization);
  if (uses_long_rope) found.emplace_back("with the rope for long texts");
  if (!request_changes.empty()) found.push_back(request_changes);
  return found.empty() ? "" : fmt::format(", {}", fmt::join(found, ", "));
}

std::string ChoiceRecord::describe() const {
  if (key == "cells") return fmt::format("only the cells that '{}' ranks highest are run", from);
  const std::string value = key == "layers"   ? fmt::format("layer {}", fmt::join(point.layers, "+"))
                            : key == "heads"  ? fmt::format("head {}", fmt::join(point.heads, "+"))
                            : key == "scales" ? fmt::format("scale {}", point.scale)
                                              : fmt::format("window {}", point.window);
  return fmt::format("{} is the best of '{}' at {}, with a mean of {:.3g}", value, from, at, score);
}

const JobRecord* Manifest::find_job(std::string_view name) const {
  const auto found = std::ranges::find(jobs, name, &JobRecord::name);
  return found == jobs.end() ? nullptr : &*found;
}

int Manifest::revision_of(std::string_view job) const {
  if (const JobRecord* record = find_job(job)) return record->revision;
  const auto first = first_revisions.find(job);
  return first == first_revisions.end() ? 0 : first->second;
}

// A file's name need not be UTF-8.
std::string Manifest::to_json() const {
  return json_of(*this).dump(1, ' ', false, io::Json::error_handler_t::replace);
}

Manifest Manifest::from_json(std::string_view text) {
  auto manifest = record_in<Manifest>(with_todays_keys(io::parse_json(text)));
  for (JobRecord& job : manifest.jobs) {
    if (job.columns.empty()) job.columns = undeclared_columns(job.kind, !job.model.endpoint.empty());
  }
  return manifest;
}

}  // namespace patchsweep::store
