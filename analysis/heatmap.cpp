#include <algorithm>
#include <limits>
#include <set>

#include "analysis/heat_figure.h"
#include "analysis/heat_panels.h"
#include "analysis/svg.h"
#include "src/base/strings.h"
#include "src/store/schema.h"

namespace patchsweep {
namespace {

std::string name_of(HeatMeasure measure) {
  return measure == HeatMeasure::rewrite_score ? "rewrite score" : "change in logit difference";
}

std::string method_of(HeatMeasure measure) {
  return fmt::format(
      "Each cell is one patch, at one layer and token. {} Over several items, tokens line up by their role "
      "around the inserted span, which is in bold.",
      measure == HeatMeasure::rewrite_score
          ? "Its rewrite score is (p* − p) / (1 − p), where p is the answer's probability without the patch "
            "and p* with it: "
            "1 makes the answer certain, 0 changes nothing, and below 0 makes it less likely."
          : "The logit difference is the answer's log-probability less its rival's, and a cell shows how "
            "much the patch raises it. "
            "Unlike a probability, it also shows effects on answers that are nearly certain or nearly "
            "impossible.");
}

std::string label_of(const HeatLine& line) {
  const std::string name = line.text.empty()         ? fmt::format("({})", line.role)
                           : trim(line.text).empty() ? fmt::format("{:?}", line.text)
                                                     : line.text;
  return shorten(name, 22) + (line.position.empty() ? "" : " · " + shorten(line.position, 12));
}

HeatFigure figure_of(const HeatPanel& panel, std::string title, HeatMeasure measure) {
  std::set<std::vector<int>> layers;
  for (const auto& [key, line] : panel.lines) {
    for (const auto& entry : line.by_layer) layers.insert(entry.first);
  }
  HeatFigure figure{
      .title = std::move(title),
      .measure = (panel.items > 1 ? "mean " : "") + name_of(measure),
      .highest_limit = measure == HeatMeasure::rewrite_score ? 1 : std::numeric_limits<double>::infinity()};
  std::ranges::transform(layers, std::back_inserter(figure.layers), format_set);
  for (const auto& [key, line] : panel.lines) {
    figure.tokens.push_back({label_of(line), line.is_focus()});
    auto& values = figure.values.emplace_back();
    for (const std::vector<int>& layer : layers) {
      const auto found = line.by_layer.find(layer);
      values.push_back(found == line.by_layer.end() ? std::nullopt : std::optional(found->second.value()));
    }
  }
  return figure;
}

// "0.41, at layer 18 on ...", over the lines that `considers`.
std::optional<std::string> describe_top(const HeatPanel& panel,
                                        const std::function<bool(const HeatLine&)>& considers) {
  std::optional<std::string> text;
  double best = 0;
  for (const auto& [key, line] : panel.lines) {
    for (const auto& [layers, mean] : line.by_layer) {
      if (!considers(line) || (text && mean.value() <= best)) continue;
      best = mean.value();
      const std::string token = !line.text.empty()       ? fmt::format("{:?}", line.text)
                                : !line.position.empty() ? "token " + line.position
                                : line.is_focus()        ? fmt::format("the span's {} token", line.role)
                                                         : fmt::format("a token of the role '{}'", line.role);
      text = fmt::format("{:.3f}, at layer {} on {}", best, format_set(layers), token);
    }
  }
  return text;
}

Table numbers_of(const HeatPanels& panels, const std::vector<std::string>& by, HeatMeasure measure) {
  Table table{.columns = joined(by, {"layer", "token", "token_text", "token_role", "role_index",
                                     std::string(heat_measures.of(measure)), "cells"})};
  for (const auto& [group, panel] : panels.all) {
    for (const auto& [key, line] : panel.lines) {
      for (const auto& [layers, mean] : line.by_layer) {
        table.rows.push_back(joined(
            group, {format_set(layers), line.position, line.text, line.role, std::to_string(key.ordinal),
                    fmt::format("{}", mean.value()), std::to_string(mean.count)}));
      }
    }
  }
  return table;
}

}  // namespace

Section analyze_heatmap(const AnalysisInput& input) {
  const AnalysisSpec& spec = input.spec;
  const bool is_rewrite = spec.measure == HeatMeasure::rewrite_score;
  // Cells that differ in these are never averaged.
  std::vector<std::string> by = spec.by.value_or(std::vector<std::string>());
  const size_t asked_for = by.size();
  for (const char* column : {"patch", "site", "scale", "window"}) {
    if (std::ranges::find(by, column) == by.end()) by.emplace_back(column);
  }
  const HeatPanels panels = collect_heat_panels(input, by);
  Section section{.title = "Where a patch changes the answer",
                  .method = method_of(spec.measure),
                  .tables = {{.numbers = numbers_of(panels, by, spec.measure)}}};
  const auto shows = [&](size_t column) {
    const auto differs = [&](const auto& other) {
      return other.first[column] != panels.all[0].first[column];
    };
    return column < asked_for || by[column] == "site" || std::ranges::any_of(panels.all, differs);
  };
  for (const auto& [group, panel] : panels.all) {
    const auto top = describe_top(panel, [](const HeatLine&) { return true; });
    if (!top || section.figures.size() == most_figures) continue;
    const std::string subject = fmt::format(
        "{:?}{} ({}{})", trim(panel.answer), is_rewrite ? "" : fmt::format(" over {:?}", trim(panel.rival)),
        describe_group(by, group, shows),
        panel.items > 1 ? fmt::format(", mean of {} items", panel.items) : "");
    section.figures.push_back(figure_of(panel, "Toward " + subject, spec.measure).draw());
    const auto top_in_focus = describe_top(panel, &HeatLine::is_focus);
    section.findings.push_back(
        fmt::format("The highest {} for {} is {}.{}", name_of(spec.measure), subject, *top,
                    top_in_focus && top_in_focus != top
                        ? fmt::format(" Within the inserted span it is {}.", *top_in_focus)
                        : ""));
  }
  if (panels.all.empty())
    section.notes.emplace_back(spec.target ? "No patched cell has been scored with this target as an answer."
                                           : "No patched cell has been scored.");
  if (panels.all.size() > most_figures)
    section.notes.push_back(fmt::format("Only the first {} of {} maps are drawn; the CSV file has all.",
                                        most_figures, panels.all.size()));
  if (panels.undefined > 0) {
    section.notes.push_back(
        fmt::format("No score exists for {}, whose {}.", format_count(panels.undefined, "cell"),
                    is_rewrite ? "answer was certain without a patch" : "baseline is not saved yet"));
  }
  return section;
}

}  // namespace patchsweep
