#include "analysis/figures/chart.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "analysis/figures/svg.h"

namespace patchsweep::analysis {
namespace {

constexpr Box plot{.x = 70, .y = 50, .width = 440, .height = 230};

// Intervals do not stretch the axis downward: one that crosses 0 would rule out a logarithmic scale.
AxisScale scale_of(const Chart& chart) {
  std::vector<double> values(chart.levels.size());
  std::ranges::transform(chart.levels, values.begin(), &Chart::Level::value);
  for (const Chart::Series& series : chart.series) {
    for (const Chart::Point& point : series.points)
      values.insert(values.end(), {point.value, point.interval.high});
  }
  return {values, chart.unit, chart.style == Chart::Style::curves};
}

double step_width(const Chart& chart) {
  return plot.width / static_cast<double>(std::max<size_t>(1, chart.steps.size()));
}
double x_of(const Chart& chart, size_t step) {
  return plot.x + (static_cast<double>(step) + 0.5) * step_width(chart);
}
double y_of(const AxisScale& scale, double value) { return plot.y + plot.height * (1 - scale.place(value)); }

void draw_axes(Svg& svg, const Chart& chart, const AxisScale& scale) {
  for (const double tick : scale.ticks()) {
    svg.line(plot.x, y_of(scale, tick), plot.x + plot.width, y_of(scale, tick),
             tick == scale.ticks().front() ? "#888" : "#e6e6e6");
    svg.text(plot.x - 6, y_of(scale, tick), scale.label(tick), {.anchor = "end"});
  }
  double widest = 1;
  for (const std::string& step : chart.steps) widest = std::max(widest, Svg::width_of(shorten(step, 16)));
  const auto labelled_every = static_cast<size_t>(std::ceil(widest / (step_width(chart) + 4)));
  for (size_t step = 0; step < chart.steps.size(); step += labelled_every)
    svg.text(x_of(chart, step), plot.y + plot.height + 12, shorten(chart.steps[step], 16),
             {.anchor = "middle"});
  svg.text(plot.x + plot.width / 2, plot.y + plot.height + 32, chart.x_axis, {.anchor = "middle"});
  svg.text(14, plot.y + plot.height / 2, chart.y_axis + (scale.is_logarithmic() ? " (log scale)" : ""),
           {.anchor = "middle", .angle = -90});
}

void draw_series(Svg& svg, const Chart& chart, const AxisScale& scale, size_t index) {
  const bool has_columns = chart.style == Chart::Style::columns;
  const auto count = static_cast<double>(chart.series.size());
  // Curves are set a little apart too, so that one does not hide another.
  const double lane = std::min(has_columns ? 60.0 : 8.0, 0.8 * step_width(chart) / count);
  const double offset = (static_cast<double>(index) - (count - 1) / 2) * lane;
  const Colour colour = chart.series[index].colour;
  const Chart::Point* previous = nullptr;
  for (const Chart::Point& point : chart.series[index].points) {
    if (!std::isfinite(point.value)) continue;
    const double x = x_of(chart, point.step) + offset;
    const double y = y_of(scale, point.value);
    const std::string tooltip =
        fmt::format("{}, {}: {:.4g}", chart.series[index].name, chart.steps[point.step], point.value);
    if (has_columns) svg.rectangle({x - lane / 2, y, lane, plot.y + plot.height - y}, colour, tooltip);
    if (!has_columns && previous != nullptr)
      svg.line(x_of(chart, previous->step) + offset, y_of(scale, previous->value), x, y, colour, 2);
    if (!std::isnan(point.interval.low))
      svg.line(x, y_of(scale, point.interval.low), x, y_of(scale, point.interval.high),
               has_columns ? "#111" : colour, 1.4);
    if (!has_columns) svg.dot(x, y, colour, tooltip);
    previous = &point;
  }
}

}  // namespace

std::string Chart::draw() const {
  const AxisScale scale = scale_of(*this);
  Svg svg;
  svg.text(10, 14, title, {.size = 13, .bold = true});
  svg.text(10, 31, subtitle);
  draw_axes(svg, *this, scale);
  const double legend = plot.x + plot.width + 18;
  double width = 20 + std::max(Svg::width_of(title, 13), Svg::width_of(subtitle));
  double y = plot.y + 6;
  const auto name_key = [&](const std::string& name) {
    svg.text(legend + 28, y, name);
    width = std::max(width, legend + 36 + Svg::width_of(name));
    y += 18;
  };
  for (size_t index = 0; index < series.size(); ++index) {
    draw_series(svg, *this, scale, index);
    svg.rectangle({legend + 5, y - 6, 12, 12}, series[index].colour);
    name_key(series[index].name);
  }
  for (const auto& level : levels) {
    if (!std::isfinite(level.value)) continue;
    svg.dashes(plot.x, plot.x + plot.width, y_of(scale, level.value), level.colour);
    svg.dashes(legend, legend + 23, y, level.colour);
    name_key(level.name);
  }
  return svg.finish(std::max(width, legend), std::max(y, plot.y + plot.height + 48), title);
}

}  // namespace patchsweep::analysis
