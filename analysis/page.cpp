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

std::vector<Row> provenance_of(const Manifest& manifest) {
  std::vector<Row> rows{{"Study", fmt::format("{}, seed {}", manifest.study_file, manifest.seed)}};
  for (const std::string& assignment : manifest.overrides) rows.push_back({"Override", assignment});
  for (const JobRecord& job : manifest.jobs) {
    const ModelRecord& model = job.model;
    const std::vector<Row> of_model{
        {"Model", fmt::format("{}{}, in {}", model.name, model.commit.empty() ? "" : " at " + model.commit,
                              model.dtype)},
        {"SHA-256", list_of(model.sha256)}};
    if (std::ranges::search(rows, of_model).empty())
      rows.insert(rows.end(), of_model.begin(), of_model.end());
    rows.push_back({"Job " + job.name, fmt::format("{}, {}", job.kind, format_count(job.items, "item"))});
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
  Json json{{"name", section.name},
            {"title", section.title},
            {"method", section.method},
            {"notes", section.notes},
            {"columns", section.summary.columns},
            {"rows", section.summary.rows},
            {"examples", Json::array()},
            {"files", Json::array()}};
  for (const auto& [arm, label, text] : section.examples)
    json["examples"].push_back({{"arm", arm}, {"label", label}, {"text", text}});
  if (!section.numbers.columns.empty()) json["files"].push_back(numbers_file(section));
  for (size_t i = 0; i < section.figures.size(); ++i) json["files"].push_back(figure_file(section, i));
  return json;
}

}  // namespace

std::vector<std::string> Report::findings() const {
  std::vector<std::string> all;
  for (const Section& section : sections)
    all.insert(all.end(), section.findings.begin(), section.findings.end());
  for (const JobRecord& job : manifest.jobs) {
    for (const ChoiceRecord& choice : job.choices) {
      if (choice.by.empty()) all.push_back(fmt::format("For '{}', {}.", job.name, choice.describe()));
    }
  }
  return all;
}

// A name has no dot, so these never collide.
std::string figure_file(const Section& section, size_t index) {
  return section.figures.size() == 1 ? section.name + ".svg"
                                     : fmt::format("{}.{}.svg", section.name, index + 1);
}

std::string numbers_file(const Section& section) { return section.name + ".csv"; }

std::string render_page(const Report& report) {
  Json data{{"study_file", report.manifest.study_file},
            {"study_text", report.manifest.study_text},
            {"model", report.manifest.jobs.empty() ? "" : report.manifest.jobs[0].model.name},
            {"findings", report.findings()},
            {"gaps", report.gaps},
            {"sections", Json::array()},
            {"provenance", Json::array()}};
  for (const Row& row : provenance_of(report.manifest))
    data["provenance"].push_back({{"name", row[0]}, {"value", row[1]}});
  for (const Section& section : report.sections) data["sections"].push_back(describe(section));
  // The figures, which escape their own text, are the only markup that goes in.
  escape_all(data);
  for (size_t i = 0; i < report.sections.size(); ++i)
    data["sections"][i]["figures"] = report.sections[i].figures;
  return inja::render(page_template, data);
}

}  // namespace patchsweep
