#include "analysis/page.h"

#include <fmt/ranges.h>

#include <inja/inja.hpp>

#include "analysis/svg.h"
#include "page_template.h"
#include "src/base/strings.h"
#include "src/io/json.h"

namespace patchsweep {
namespace {

void escape_all(Json& value) {
  if (value.is_string()) value = escape_markup(value.get<std::string>());
  if (value.is_structured()) std::for_each(value.begin(), value.end(), escape_all);
}

std::string list_of(const std::map<std::string, std::string>& values) {
  std::string text;
  for (const auto& [name, value] : values)
    text += fmt::format("{}{} {}", text.empty() ? "" : "; ", name, value);
  return text;
}

// Its tables and choices are those of the job whose texts it reads.
bool only_reads(const JobRecord& job) { return job.kind == "perplexity"; }

std::vector<Row> provenance_of(const Manifest& manifest) {
  std::vector<Row> rows{{"Study", fmt::format("{}, seed {}", manifest.study_file, manifest.seed)}};
  for (const std::string& preset : manifest.presets) rows.push_back({"Preset", preset});
  for (const std::string& assignment : manifest.overrides) rows.push_back({"Override", assignment});
  for (const JobRecord& job : manifest.jobs) {
    const ModelRecord& model = job.model;
    std::vector<Row> of_model{
        {"Model", fmt::format("{}{}, in {}", model.name, model.commit.empty() ? "" : " at " + model.commit,
                              model.dtype)},
        {"SHA-256", list_of(model.sha256)}};
    if (!model.endpoint.empty()) of_model = {{"Model", fmt::format("{}, at {}", model.name, model.endpoint)}};
    if (std::ranges::search(rows, of_model).empty())
      rows.insert(rows.end(), of_model.begin(), of_model.end());
    rows.push_back({"Job " + job.name, fmt::format("{}, {}", job.kind, format_count(job.items, "item"))});
    if (only_reads(job)) continue;
    for (const AxisRecord& axis : job.axes) {
      if (!axis.origin.empty()) rows.push_back({"Table " + axis.name, axis.origin});
    }
    for (const ChoiceRecord& choice : job.choices)
      rows.push_back(
          {"Choice", choice.describe() + (choice.by.empty() ? "" : ", for " + list_of(choice.by))});
  }
  for (const LaunchRecord& launch : manifest.launches) {
    rows.push_back(
        {"Launch", fmt::format("{}: {} on {}, threads {}, --tp {}; {}{}{}", launch.started,
                               format_count(launch.ranks, "rank"), fmt::join(launch.devices, " and "),
                               fmt::join(launch.threads, " and "), launch.tp, list_of(launch.versions),
                               launch.notes.empty() ? "" : "; ", fmt::join(launch.notes, "; "))});
  }
  return rows;
}

Json describe(const Section& section) {
  Json json{{"name", section.name},   {"title", section.title},  {"method", section.method},
            {"notes", section.notes}, {"tables", Json::array()}, {"examples", Json::array()},
            {"files", Json::array()}};
  for (const auto& [arm, label, text] : section.examples)
    json["examples"].push_back({{"arm", arm}, {"label", label}, {"text", text}});
  for (const Section::Tabulation& table : section.tables) {
    if (!table.summary.rows.empty())
      json["tables"].push_back({{"columns", table.summary.columns}, {"rows", table.summary.rows}});
    json["files"].push_back(numbers_file(section, table));
  }
  for (size_t i = 0; i < section.figures.size(); ++i) json["files"].push_back(figure_file(section, i));
  return json;
}

}  // namespace

std::vector<std::string> Report::findings() const {
  std::vector<std::string> all;
  for (const Section& section : sections) {
    for (const std::string& finding : section.findings)
      all.push_back(fmt::format("[{}] {}", section.name, finding));
  }
  for (const JobRecord& job : manifest.jobs) {
    for (const ChoiceRecord& choice : job.choices) {
      const std::string finding = fmt::format("For '{}', {}.", job.name, choice.describe());
      if (choice.by.empty() && !only_reads(job) && std::ranges::count(all, finding) == 0)
        all.push_back(finding);
    }
  }
  return all;
}

// A name has no dot, so these never collide.
std::string figure_file(const Section& section, size_t index) {
  return section.figures.size() == 1 ? section.name + ".svg"
                                     : fmt::format("{}.{}.svg", section.name, index + 1);
}

std::string numbers_file(const Section& section, const Section::Tabulation& table) {
  return table.name.empty() ? section.name + ".csv" : fmt::format("{}.{}.csv", section.name, table.name);
}

std::string render_page(const Report& report) {
  Json data{{"study_file", report.manifest.study_file},
            {"inputs", {{{"name", "The study file"}, {"text", report.manifest.study_text}}}},
            {"model", report.manifest.jobs.empty() ? "" : report.manifest.jobs[0].model.name},
            {"findings", report.findings()},
            {"gaps", report.gaps},
            {"sections", Json::array()},
            {"provenance", Json::array()}};
  if (!report.manifest.vocabulary_text.empty())
    data["inputs"].push_back({{"name", "Its vocabulary"}, {"text", report.manifest.vocabulary_text}});
  for (const auto& [name, text] : report.inputs) data["inputs"].push_back({{"name", name}, {"text", text}});
  for (const Row& row : provenance_of(report.manifest))
    data["provenance"].push_back({{"name", row[0]}, {"value", row[1]}});
  for (const auto& [job, usage] : report.usage)
    data["provenance"].push_back({{"name", "Usage of " + job}, {"value", usage}});
  for (const Section& section : report.sections) data["sections"].push_back(describe(section));
  // The figures, which escape their own text, are the only markup that goes in.
  escape_all(data);
  for (size_t i = 0; i < report.sections.size(); ++i)
    data["sections"][i]["figures"] = report.sections[i].figures;
  return inja::render(page_template, data);
}

}  // namespace patchsweep
