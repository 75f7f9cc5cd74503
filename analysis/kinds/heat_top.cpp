#include <cmath>

#include "analysis/kinds/heat_panels.h"
#include "analysis/page/numerals.h"
#include "src/base/strings.h"
#include "src/store/schema.h"

namespace patchsweep {

std::string HeatTop::describe() const {
  const std::string spread = std::isnan(cell->interval().low)
                                 ? ""
                                 : fmt::format(" (interval {}, {})", span_of(cell->interval(), signed_number),
                                               format_count(cell->items(), "item"));
  return fmt::format("{:.3f}, at layer {} on {}{}", cell->mean.value(), format_set(layers), line->describe(),
                     spread);
}

HeatTop top_of(const HeatPanel& panel, HeatMeasure measure, bool in_focus) {
  HeatTop top;
  for (const auto& [key, line] : panel.lines) {
    for (const auto& [layers, cell] : line.by_layer) {
      if ((!in_focus || line.is_focus()) &&
          (top.cell == nullptr || merit(measure, cell.mean.value()) > merit(measure, top.cell->mean.value())))
        top = {&key, &line, layers, &cell};
    }
  }
  return top;
}

}  // namespace patchsweep
