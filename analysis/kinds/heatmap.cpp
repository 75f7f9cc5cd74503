#include <algorithm>
#include <cmath>
#include <limits>
#include <set>

#include "analysis/figures/heat_figure.h"
#include "analysis/figures/svg.h"
#include "analysis/kinds/analysis.h"
#include "analysis/page/numerals.h"
#include "analysis/rows/heat_panels.h"
#include "src/base/strings.h"

namespace patchsweep::analysis {
namespace {

std::string heat_method(HeatMeasure measure) {
  constexpr std::array meanings{
      "Its rewrite score is (p* − p) / (1 − p), where p is the answer's probability without the patch and p* "
      "with it: 1 makes the answer certain, 0 changes nothing, and below 0 makes it less likely.",
      "The logit difference is the answer's log-probability less its rival's, and a cell shows how much the "
      "patch raises it. Unlike a probability, it also shows effects on answers that are nearly certain or "
      "nearly impossible.",
      "It shows how far the patch moves the expected triage level; below 0 is more acute."};
  return fmt::format(
      "Each cell is one patch, at one layer and token. {} Over several items, tokens line up by their role "
      "around the inserted span, which is in bold, and intervals are Student's t at 95% over items. Any "
      "controls are drawn on the patch's colour scale, and may run past its ends. The top cell is picked "
      "from many, "
      "which flatters it.",
      meanings[static_cast<size_t>(measure)]);
}

std::string label_of(const HeatLine& line) {
  if (!line.set_name.empty() && line.text.empty()) return shorten(line.set_name, 44);
  std::string name = trim(line.text).empty() ? fmt::format("{:?}", line.text) : line.text;
  if (line.text.empty())
    name = line.variable.empty() || line.is_focus() ? "(" + line.role + ")" : "{" + line.variable + "}";
  return shorten(name, 22) + (line.position.empty() ? "" : " · " + shorten(line.position, 12));
}

HeatFigure figure_of(const HeatPanels& panels, const GroupKey& group, const HeatPanel& panel,
                     HeatMeasure measure) {
  std::set<std::vector<int>> layers;
  HeatFigure figure{
      .measure = (panel.items > 1 ? "mean " : "") + name_of(measure),
      .highest_limit = measure == HeatMeasure::rewrite_score ? 1 : std::numeric_limits<double>::infinity()};
  for (const auto& [key, line] : panel.lines) {
    figure.tokens.push_back({label_of(line), line.is_focus()});
    for (const auto& entry : line.by_layer) layers.insert(entry.first);
  }
  std::ranges::transform(layers, std::back_inserter(figure.layers), store::format_set);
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
  add_grid("control: a random vector", panels.in_arm(group, Arm::random_control));
  add_grid("control: the prompt itself", panels.in_arm(group, Arm::self_control));
  return figure;
}

Table heat_numbers(const HeatPanels& panels, HeatMeasure measure) {
  Table table{.columns =
                  joined(panels.grouping.names(), {"layer", "token", "token_text", "token_role", "role_index",
                                                   heat_measures.of(measure), "cells", "low", "high",
                                                   "token_variable", "control", "covers"})};
  for (const auto& [group, panel] : panels.panels.all()) {
    for (const auto& [key, line] : panel.lines) {
      for (const auto& [layers, cell] : line.by_layer) {
        table.rows.push_back(
            joined(group.values,
                   {store::format_set(layers), line.position, line.text, line.role,
                    std::to_string(line.role == "middle" ? key.part : key.ordinal), exact(cell.mean.value()),
                    std::to_string(cell.mean.count), exact(cell.interval().low), exact(cell.interval().high),
                    line.variable, control_name(group.arm), line.describe()}));
      }
    }
  }
  return table;
}

std::string describe_top(const HeatTop& top) {
  const HeatCell& cell = *top.cell;
  const std::string spread = std::isnan(cell.interval().low)
                                 ? ""
                                 : fmt::format(" (interval {}, {})", span_of(cell.interval(), signed_number),
                                               format_count(cell.items(), "item"));
  return fmt::format("{:.3f}, at layer {} on {}{}", cell.mean.value(), store::format_set(*top.layers),
                     top.line->describe(), spread);
}

// A rewrite score has no lower bound, so its top is its highest. For the others it is the largest of either
// sign.
double strength_of(HeatMeasure measure, const HeatTop& cell) {
  return measure == HeatMeasure::rewrite_score ? cell.value() : std::abs(cell.value());
}

// What else a reader should know beside the top cell, in sentences that each follow a space.
std::string describe_other_cells(const HeatPanel& panel, HeatMeasure measure, const HeatTop& top) {
  std::string text = remark_on_layer_zero(*top.layers);
  const auto add_top = [&](const char* opening, const std::function<bool(const HeatTop&)>& counts) {
    const std::optional<HeatTop> found = top_of(
        panel, [&](const HeatTop& cell) { return counts(cell) ? strength_of(measure, cell) : undefined; });
    if (found && found->cell != top.cell) text += fmt::format(" {} it is {}.", opening, describe_top(*found));
  };
  if (!text.empty()) add_top("Above layer 0", [](const HeatTop& cell) { return cell.layers->front() > 0; });
  add_top("Within the inserted span", [](const HeatTop& cell) { return cell.line->is_focus(); });
  const std::optional<HeatTop> lowest = top_of(panel, [](const HeatTop& cell) { return -cell.value(); });
  if (lowest && -lowest->value() > std::abs(top.value()))
    text += fmt::format(" The largest effect goes the other way: {}.", describe_top(*lowest));
  return text;
}

void add_panel(Section& section, const AnalysisSpec& spec, HeatMeasure measure, const HeatPanels& panels,
               const GroupKey& group, const HeatPanel& panel) {
  const std::optional<HeatTop> found =
      top_of(panel, [&](const HeatTop& cell) { return strength_of(measure, cell); });
  if (!found) return;
  const HeatTop& top = *found;
  const bool is_level = measure == HeatMeasure::expected_level;
  const std::string name = panels.name_of(group, spec.by.value_or(Row()).size());
  const std::string items = panel.items > 1 ? fmt::format("mean of {} items", panel.items) : "1 item";
  const std::string rival =
      measure == HeatMeasure::logit_difference ? fmt::format(" over {:?}", trim(panel.rival)) : "";
  const std::string subject = is_level
                                  ? fmt::format("{} ({})", name, items)
                                  : fmt::format("{:?}{} ({}, {})", trim(panel.answer), rival, name, items);
  HeatFigure figure = figure_of(panels, group, panel, measure);
  figure.title = (is_level ? "Expected ESI: " : "Toward ") + subject;
  section.figures.push_back(figure.draw());

  std::string finding =
      fmt::format("The {} {} for {} is {}.", measure == HeatMeasure::rewrite_score ? "highest" : "largest",
                  name_of(measure), subject, describe_top(top));
  const HeatPanel* random = panels.in_arm(group, Arm::random_control);
  if (const HeatCell* same = random == nullptr ? nullptr : random->find(*top.key, *top.layers))
    finding += fmt::format(" A random vector there gives {:.3f}.", same->mean.value());
  section.findings.push_back(finding + describe_other_cells(panel, measure, top));
  section.headlines.push_back({fmt::format("top {}, {}", name_of(measure), name), Arm::patched, "patched",
                               "layer " + store::format_set(*top.layers), top.cell->mean.value(),
                               top.cell->interval(), format_count(panel.items, "item")});
}

class HeatmapAnalysis final : public JobAnalysis {
 public:
  HeatmapAnalysis(const study::Setting& setting, const AnalysisSpec& own, const measure::Vocabulary&)
      : JobAnalysis(own), settings_(HeatSettings::parse(setting)) {}

  Needs needs() const override { return {.job_kinds = {"score"}, .columns = settings_.columns_used()}; }

 private:
  Section make_section(const AnalysisInput& input) const override;

  HeatSettings settings_;
};

Section HeatmapAnalysis::make_section(const AnalysisInput& input) const {
  const HeatMeasure measure = settings_.measure;
  const HeatPanels panels = collect_heat_panels(input, settings_, HeatItems::all);
  Section section{.title = "Where a patch changes the answer",
                  .method = heat_method(measure),
                  .tables = {{.numbers = heat_numbers(panels, measure)}}};
  size_t maps = 0;
  for (const auto& [group, panel] : panels.panels.all()) {
    if (group.arm == Arm::patched && ++maps <= most_figures)
      add_panel(section, spec, measure, panels, group, panel);
  }
  if (panels.panels.all().empty())
    section.notes.emplace_back(settings_.target
                                   ? "No patched cell has been scored with this target as an answer."
                                   : "No patched cell has been scored.");
  if (maps > most_figures)
    section.notes.push_back(
        fmt::format("Only the first {} of {} maps are drawn; the CSV file has all.", most_figures, maps));
  if (panels.undefined > 0) {
    section.notes.push_back(
        fmt::format("No score exists for {}, whose {}.", format_count(panels.undefined, "cell"),
                    measure == HeatMeasure::rewrite_score ? "answer was certain without a patch"
                                                          : "baseline is not saved yet"));
  }
  return section;
}

}  // namespace

AnalysisKind heatmap_kind() {
  return {"heatmap", {"job", "by", "target", "measure", "show_texts"}, parse_as<HeatmapAnalysis>};
}

}  // namespace patchsweep::analysis
