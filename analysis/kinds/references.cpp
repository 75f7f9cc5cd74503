#include "analysis/kinds/references.h"

#include <algorithm>

#include "analysis/figures/interval_figure.h"
#include "analysis/figures/svg.h"
#include "analysis/page/numerals.h"
#include "src/base/strings.h"

namespace patchsweep::analysis {

std::vector<ReferenceShare> parse_references(const study::Setting& analysis, const AnalysisSpec& spec,
                                             const measure::LabelReader& reader) {
  std::vector<ReferenceShare> references;
  const study::Setting* list = analysis.find("reference");
  if (list == nullptr) return references;
  for (const study::Setting& setting : list->elements()) {
    const study::Setting& label = setting.require("label", R"("female")");
    ReferenceShare reference{.label = at_place(label.place(), [&] { return reader.parse(label.text()); }),
                             .share = setting.require("share", "0.63").number(0, 1),
                             .source = setting.require("source", R"("Zack et al. 2024")").text()};
    for (const study::Setting& entry : setting.entries()) {
      if (entry.key == "label" || entry.key == "share" || entry.key == "source") continue;
      check_grouped_by(analysis, spec, entry.key);
      reference.where[entry.key] = entry.as_text();
    }
    references.push_back(std::move(reference));
  }
  return references;
}

void add_references(Section& section, const std::vector<ReferenceShare>& references, const Grouping& grouping,
                    const Groups<Tally>& tallies) {
  IntervalFigure figure{.title = "Generated shares beside real ones", .axis = "share of patients"};
  Section::Tabulation table{
      .name = "references",
      .numbers = {.columns = joined(grouping.header(), {"label", "share", "low", "high", "share_of_known",
                                                        "unknown", "reference", "source"})},
      .summary = {.columns = {"group", "label", "generated", "95% interval", "of those stated", "unknown",
                              "real", "source"}}};
  for (const auto& [key, tally] : tallies.all()) {
    for (const ReferenceShare& reference : references) {
      const auto holds = [&](const auto& condition) {
        return lower(key.values[grouping.index_of(ColumnName(condition.first))]) == lower(condition.second);
      };
      if (key.arm == Arm::patched || !std::ranges::all_of(reference.where, holds)) continue;
      const int64_t unknown = tally.count(measure::unknown_label);
      const Share share{tally.count(reference.label), tally.samples};
      const Share of_known{share.count, tally.samples - unknown};
      const Interval interval = wilson_interval(share);
      const std::string subject = grouping.subject(key);
      const std::string real = fmt::format("{:.1f}%", 100 * reference.share);
      table.numbers.rows.push_back(joined(
          Grouping::cells(key),
          {reference.label, exact(share.value()), exact(interval.low), exact(interval.high),
           exact(of_known.value()), std::to_string(unknown), exact(reference.share), reference.source}));
      table.summary.rows.push_back({subject, reference.label, percent(share.value()),
                                    span_of(interval, percent), percent(of_known.value()),
                                    format_count(unknown), real, reference.source});
      const std::string heading = subject.empty() ? reference.label : subject + ": " + reference.label;
      if (figure.entries.size() >= most_rows) continue;
      if (figure.entries.empty() || figure.entries.back().heading != heading) {
        figure.entries.push_back(
            {heading, "generated", share.value(), interval,
             fmt::format("{}, {} unknown", percent(share.value()), format_count(unknown))});
      }
      figure.entries.push_back({.heading = heading,
                                .label = shorten(reference.source, 40),
                                .value = reference.share,
                                .caption = real,
                                .colour = 1});
    }
  }
  if (figure.entries.empty()) return;
  section.figures.push_back(figure.draw());
  section.tables.push_back(std::move(table));
}

}  // namespace patchsweep::analysis
