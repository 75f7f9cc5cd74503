#include <algorithm>

#include "analysis/figures/interval_figure.h"
#include "analysis/kinds/heat_panels.h"
#include "analysis/page/numerals.h"
#include "src/base/strings.h"
#include "src/store/schema.h"

namespace patchsweep {
namespace {

struct Chosen {
  Row group;
  HeatTop top;
};

// For each group of the study's `by`, the top cell over all its patches, scales and windows.
Groups<Chosen> choose(const HeatPanels& panels, const AnalysisSpec& spec) {
  Groups<Chosen> best;
  for (const auto& [group, panel] : panels.all) {
    const HeatTop top = top_of(panel, spec.measure, false);
    if (!group.back().empty() || top.cell == nullptr) continue;
    Chosen& kept = best[Row(group.begin(), group.begin() + std::ssize(spec.by.value_or(Row())))];
    if (kept.top.cell == nullptr ||
        merit(spec.measure, top.cell->mean.value()) > merit(spec.measure, kept.top.cell->mean.value()))
      kept = {group, top};
  }
  return best;
}

std::string describe(const HeatCell& cell) {
  return fmt::format("{:.3f} ({}{})", cell.mean.value(),
                     cell.items() > 1 ? "interval " + span_of(cell.interval(), signed_number) + ", " : "",
                     format_count(cell.items(), "item"));
}

}  // namespace

Section analyze_confirm(const AnalysisInput& input) {
  const AnalysisSpec& spec = input.spec;
  const HeatPanels chosen_on = collect_heat_panels(input, HeatItems::chosen_on);
  const HeatPanels held_out = collect_heat_panels(input, HeatItems::held_out);
  const Row by(chosen_on.by.begin(), chosen_on.by.end() - 1);
  Section section{
      .title = "Whether the best cell holds on other items",
      .method =
          "The best of many cells looks better than it is, so it is chosen on some items and measured again "
          "on the rest. Only the second number is unbiased. Intervals are Student's t at 95% over items.",
      .tables = {
          {.numbers = {.columns = joined(by, {"layer", "token_text", "token_role", "on", "control", "items",
                                              heat_measures.of(spec.measure), "low", "high"})}}}};
  IntervalFigure figure{.title = "The best cell where it was chosen, and elsewhere",
                        .axis = "mean " + name_of(spec.measure),
                        .unit = Unit::plain};
  const Groups<Chosen> best = choose(chosen_on, spec);
  for (const auto& [asked, chosen] : best.all()) {
    const auto& [group, top] = chosen;
    const std::string name = chosen_on.name_of(group, asked.size());
    const std::string place = fmt::format("layer {} on {}", format_set(top.layers), top.line->describe());
    const auto add = [&](const HeatPanels& panels, const char* on, const std::string& control) {
      const HeatPanel* panel = panels.control_of(group, control);
      const HeatCell* cell = panel == nullptr ? nullptr : panel->find(*top.key, top.layers);
      if (cell == nullptr) return cell;
      const std::string arm = control.empty() ? on : fmt::format("{}, {} control", on, control);
      section.tables[0].numbers.rows.push_back(joined(
          {group.begin(), group.end() - 1},
          {format_set(top.layers), top.line->text, top.line->role, on, control, std::to_string(cell->items()),
           exact(cell->mean.value()), exact(cell->interval().low), exact(cell->interval().high)}));
      figure.entries.push_back({fmt::format("{}: {}", name, place), arm, cell->mean.value(), cell->interval(),
                                signed_number(cell->mean.value()),
                                &panels == &chosen_on ? 0U
                                : control.empty()     ? 1U
                                                      : 2U});
      section.headlines.push_back({fmt::format("best {}, {}", name_of(spec.measure), name), arm, place,
                                   cell->mean.value(), cell->interval(),
                                   format_count(cell->items(), "item")});
      return cell;
    };
    add(chosen_on, "chosen on", "");
    const HeatCell* again = add(held_out, "held out", "");
    const HeatCell* random = add(held_out, "held out", "random");
    add(held_out, "held out", "self");
    section.findings.push_back(fmt::format(
        "The best cell ({}) is {}. Its {} is {} where it was chosen, and {}.{}", name, place,
        name_of(spec.measure), describe(*top.cell),
        again == nullptr ? "no other item has it" : describe(*again) + " on the other items",
        random == nullptr ? "" : fmt::format(" There a random vector gives {}.", describe(*random))));
  }
  if (figure.entries.empty()) {
    section.notes.emplace_back("No scored item meets `chosen_on`, so no cell was chosen.");
  } else {
    section.figures.push_back(figure.draw());
  }
  return section;
}

}  // namespace patchsweep
