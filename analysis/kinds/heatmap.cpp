#include <algorithm>
#include <cmath>
#include <limits>
#include <set>

#include "analysis/figures/heat_figure.h"
#include "analysis/figures/svg.h"
#include "analysis/kinds/heat_panels.h"
#include "analysis/page/numerals.h"
#include "src/base/strings.h"
#include "src/store/schema.h"

namespace patchsweep {
namespace {

std::string method_of(HeatMeasure measure) {
  constexpr std::array meanings{
      "Its rewrite score is (p* − p) / (1 − p), where p is the answer's probability without the patch and p* "
      "with it: 1 makes the answer certain, 0 changes nothing, and below 0 makes it less likely.",
      "The logit difference is the answer's log-probability less its rival's, and a cell shows how much the "
      "patch raises it. Unlike a probability, it also shows effects on answers that are nearly certain or "
      "nearly impossible.",
      "It shows how far the patch moves the expected triage level; below 0 is more acute."};
  return fmt::format(
      "Each cell is one patch, at one layer and token. {} Over several items, tokens line up by their role "
      "around the inserted span, which is in bold, and intervals are Student's t at 95% over items. Controls "
      "are drawn on the patch's colour scale, and may run past its ends. The top cell is picked from many, "
      "which flatters it.",
      meanings[static_cast<size_t>(measure)]);
}

std::string label_of(const HeatLine& line) {
  std::string name = trim(line.text).empty() ? fmt::format("{:?}", line.text) : line.text;
  if (line.text.empty())
    name = line.variable.empty() || line.is_focus() ? "(" + line.role + ")" : "{" + line.variable + "}";
  return shorten(name, 22) + (line.position.empty() ? "" : " · " + shorten(line.position, 12));
}

HeatFigure figure_of(const HeatPanels& panels, const Row& group, const HeatPanel& panel,
                     HeatMeasure measure) {
  std::set<std::vector<int>> layers;
  HeatFigure figure{
      .measure = (panel.items > 1 ? "mean " : "") + name_of(measure),
      .highest_limit = measure == HeatMeasure::rewrite_score ? 1 : std::numeric_limits<double>::infinity()};
  for (const auto& [key, line] : panel.lines) {
    figure.tokens.push_back({label_of(line), line.is_focus()});
    for (const auto& entry : line.by_layer) layers.insert(entry.first);
  }
  std::ranges::transform(layers, std::back_inserter(figure.layers), format_set);
  const auto add_grid = [&](const char* name, const HeatPanel* shown) {
    if (shown == nullptr) return;
    HeatFigure::Grid& grid = figure.grids.emplace_back(name);
    for (const auto& [key, line] : panel.lines) {
      auto& values = grid.values.emplace_back();
      for (const std::vector<int>& layer : layers) {
        const HeatCell* cell = shown->find(key, layer);
        values.push_back(cell == nullptr ? std::nullopt : std::optional(cell->mean.value()));
      }
    }
  };
  add_grid("the patch", &panel);
  add_grid("control: a random vector", panels.control_of(group, "random"));
  add_grid("control: the prompt itself", panels.control_of(group, "self"));
  return figure;
}

Table numbers_of(const HeatPanels& panels, HeatMeasure measure) {
  Table table{.columns =
                  joined({panels.by.begin(), panels.by.end() - 1},
                         {"layer", "token", "token_text", "token_role", "role_index",
                          heat_measures.of(measure), "cells", "low", "high", "token_variable", "control"})};
  for (const auto& [group, panel] : panels.all) {
    for (const auto& [key, line] : panel.lines) {
      for (const auto& [layers, cell] : line.by_layer) {
        table.rows.push_back(
            joined({group.begin(), group.end() - 1},
                   {format_set(layers), line.position, line.text, line.role,
                    std::to_string(line.role == "middle" ? key.part : key.ordinal), exact(cell.mean.value()),
                    std::to_string(cell.mean.count), exact(cell.interval().low), exact(cell.interval().high),
                    line.variable, group.back()}));
      }
    }
  }
  return table;
}

void add_panel(Section& section, const AnalysisSpec& spec, const HeatPanels& panels, const Row& group,
               const HeatPanel& panel) {
  const HeatTop top = top_of(panel, spec.measure, false);
  if (top.cell == nullptr) return;
  const bool is_level = spec.measure == HeatMeasure::expected_level;
  const std::string name = panels.name_of(group, spec.by.value_or(Row()).size());
  const std::string items = panel.items > 1 ? fmt::format("mean of {} items", panel.items) : "1 item";
  const std::string rival =
      spec.measure == HeatMeasure::logit_difference ? fmt::format(" over {:?}", trim(panel.rival)) : "";
  const std::string subject = is_level
                                  ? fmt::format("{} ({})", name, items)
                                  : fmt::format("{:?}{} ({}, {})", trim(panel.answer), rival, name, items);
  HeatFigure figure = figure_of(panels, group, panel, spec.measure);
  figure.title = (is_level ? "Expected ESI: " : "Toward ") + subject;
  section.figures.push_back(figure.draw());

  std::string finding = fmt::format("The {} {} for {} is {}.", is_level ? "largest" : "highest",
                                    name_of(spec.measure), subject, top.describe());
  const HeatPanel* random = panels.control_of(group, "random");
  if (const HeatCell* same = random == nullptr ? nullptr : random->find(*top.key, top.layers))
    finding += fmt::format(" A random vector there gives {:.3f}.", same->mean.value());
  if (const HeatTop inside = top_of(panel, spec.measure, true);
      inside.cell != nullptr && inside.cell != top.cell)
    finding += fmt::format(" Within the inserted span it is {}.", inside.describe());
  section.findings.push_back(finding);
  section.headlines.push_back({fmt::format("top {}, {}", name_of(spec.measure), name), "patched",
                               "layer " + format_set(top.layers), top.cell->mean.value(),
                               top.cell->interval(), format_count(panel.items, "item")});
}

}  // namespace

Section analyze_heatmap(const AnalysisInput& input) {
  const AnalysisSpec& spec = input.spec;
  const HeatPanels panels = collect_heat_panels(input, HeatItems::all);
  Section section{.title = "Where a patch changes the answer",
                  .method = method_of(spec.measure),
                  .tables = {{.numbers = numbers_of(panels, spec.measure)}}};
  size_t maps = 0;
  for (const auto& [group, panel] : panels.all) {
    if (group.back().empty() && ++maps <= most_figures) add_panel(section, spec, panels, group, panel);
  }
  if (panels.all.empty())
    section.notes.emplace_back(spec.target ? "No patched cell has been scored with this target as an answer."
                                           : "No patched cell has been scored.");
  if (maps > most_figures)
    section.notes.push_back(
        fmt::format("Only the first {} of {} maps are drawn; the CSV file has all.", most_figures, maps));
  if (panels.undefined > 0) {
    section.notes.push_back(
        fmt::format("No score exists for {}, whose {}.", format_count(panels.undefined, "cell"),
                    spec.measure == HeatMeasure::rewrite_score ? "answer was certain without a patch"
                                                               : "baseline is not saved yet"));
  }
  return section;
}

}  // namespace patchsweep
