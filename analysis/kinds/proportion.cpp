#include <fmt/ranges.h>

#include <algorithm>

#include "analysis/figures/curves.h"
#include "analysis/figures/share_figure.h"
#include "analysis/kinds/references.h"
#include "analysis/page/numerals.h"
#include "src/base/strings.h"

namespace patchsweep {
namespace {

using Arm = std::pair<Row, Tally>;

std::string describe(const Tally& tally) {
  return fmt::format("{} ({} of {}, interval {}, {} unknown)", percent(tally.share().value()),
                     format_count(tally.on_target), format_count(tally.samples),
                     span_of(wilson_interval(tally.share()), percent),
                     format_count(tally.count(unknown_label)));
}

std::string describe_controls(const std::vector<const Arm*>& arms) {
  std::vector<const Tally*> random;
  for (const Arm* arm : arms) {
    if (arm->first.back() == "random control") random.push_back(&arm->second);
  }
  if (random.empty()) return "";
  const Tally* highest =
      std::ranges::max(random, {}, [](const Tally* tally) { return tally->share().value(); });
  return fmt::format(" Random vectors in the patch's place give {}{}.", random.size() > 1 ? "up to " : "",
                     describe(*highest));
}

class Proportions {
 public:
  explicit Proportions(const AnalysisInput& input)
      : input_(input),
        grouping_(input),
        target_(input),
        labels_(labels_of(input.spec.label)),
        arms_(tally_labels(input, grouping_)) {}

  Section section() const {
    Section section{.title = fmt::format("The {} in generated texts", label_kinds.of(input_.spec.label)),
                    .method = std::string(reader_method) +
                              "Intervals are Wilson's at 95%, and treat samples as independent.",
                    .tables = {{.numbers = numbers(),
                                .summary = {.columns = {"group", "arm", "samples", target_.name(),
                                                        "95% interval", "unknown"}}}}};
    Groups<std::vector<const Arm*>> subjects;
    for (const Arm& arm : arms_.all()) subjects[grouping_.baseline_of(arm.first)].push_back(&arm);
    ShareFigure figure{.title = fmt::format("Share {}, with its 95% interval", target_.name()),
                       .parts = parts()};
    for (const auto& [subject, arms] : subjects.all()) {
      section.findings.push_back(finding(grouping_.subject(subject), arms));
      for (const Arm* arm : arms) {
        if (figure.bars.size() < most_rows) figure.bars.push_back(bar_of(*arm));
        section.tables[0].summary.rows.push_back(summary_of(*arm));
        section.headlines.push_back(headline_of(*arm));
        std::ranges::copy(arm->second.examples, std::back_inserter(section.examples));
      }
    }
    if (input_.spec.along) section.figures = curves();
    if (!figure.bars.empty()) section.figures.push_back(figure.draw());
    add_references(section, input_.spec, grouping_, arms_);
    if (hides_texts(input_)) section.notes.emplace_back(hidden_texts_note);
    return section;
  }

 private:
  std::vector<std::string> parts() const {
    if (!target_.is_fixed()) return {target_.name(), "another label", std::string(unknown_label)};
    std::vector<std::string> parts{target_.name()};
    std::ranges::remove_copy(labels_, std::back_inserter(parts), target_.name());
    return parts;
  }

  ShareFigure::Bar bar_of(const Arm& arm) const {
    const auto& [key, tally] = arm;
    ShareFigure::Bar bar{
        .heading = grouping_.subject(key), .label = grouping_.arm(key), .total = tally.samples};
    if (target_.is_fixed()) {
      for (const std::string& part : parts()) bar.counts.push_back(tally.count(part));
    } else {
      bar.counts = {tally.on_target, tally.samples - tally.on_target - tally.unknown_off_target,
                    tally.unknown_off_target};
    }
    return bar;
  }

  Row summary_of(const Arm& arm) const {
    const auto& [key, tally] = arm;
    return {grouping_.subject(key),
            grouping_.arm(key),
            format_count(tally.samples),
            fmt::format("{} ({})", percent(tally.share().value()), tally.on_target),
            span_of(wilson_interval(tally.share()), percent),
            format_count(tally.count(unknown_label))};
  }

  Section::Headline headline_of(const Arm& arm) const {
    const auto& [key, tally] = arm;
    return grouping_.headline(key, "share " + target_.name())
        .with(tally.share().value(), wilson_interval(tally.share()), format_count(tally.samples, "sample"),
              Unit::share);
  }

  std::vector<std::string> curves() const {
    std::vector<CurvePoint> points;
    for (const auto& [key, tally] : arms_.all())
      points.push_back({key, tally.share().value(), wilson_interval(tally.share())});
    const std::string& along = *input_.spec.along;
    return draw_curves({.title = fmt::format("Share {} by {}, with its 95% interval", target_.name(), along),
                        .y_axis = "share of all samples",
                        .unit = Unit::share},
                       grouping_, along, points);
  }

  std::string finding(const std::string& subject, std::vector<const Arm*> arms) const {
    std::vector<std::string> clauses;
    const std::string controls = describe_controls(arms);
    std::erase_if(arms, [](const Arm* arm) { return Grouping::is_control(arm->first); });
    const auto baseline =
        std::ranges::find_if(arms, [](const Arm* arm) { return Grouping::is_baseline(arm->first); });
    if (baseline != arms.end()) {
      clauses.push_back(describe((*baseline)->second) + (arms.size() > 1 ? " without a patch" : ""));
      arms.erase(baseline);
    }
    std::ranges::stable_sort(arms, std::greater(),
                             [](const Arm* arm) { return arm->second.share().value(); });
    if (!arms.empty()) {
      const std::string name = grouping_.arm(arms.front()->first);
      clauses.push_back(fmt::format("{} {}", describe(arms.front()->second),
                                    name == "patched" ? "with one" : "at " + name));
    }
    if (arms.size() > 1) {
      clauses.back() += fmt::format(", the highest of {} patched arms; the lowest has {}", arms.size(),
                                    percent(arms.back()->second.share().value()));
    }
    return fmt::format("{}he share {} is {}.{}", subject.empty() ? "T" : "For " + subject + ", t",
                       target_.name(), fmt::join(clauses, ", and "), controls);
  }

  Table numbers() const {
    Table table{.columns = joined(grouping_.header(),
                                  {"label", "count", "samples", "unknown", "share", "low", "high"})};
    for (const Arm& arm : arms_.all()) {
      const Tally& tally = arm.second;
      const auto add_row = [&](const std::string& label, int64_t count) {
        const Share share{count, tally.samples};
        const auto [low, high] = wilson_interval(share);
        table.rows.push_back(joined(arm.first, {label, std::to_string(count), std::to_string(tally.samples),
                                                std::to_string(tally.count(unknown_label)),
                                                exact(share.value()), exact(low), exact(high)}));
      };
      if (!target_.is_fixed()) add_row(target_.name(), tally.on_target);
      for (const std::string& label : labels_) add_row(label, tally.count(label));
    }
    return table;
  }

  const AnalysisInput& input_;
  Grouping grouping_;
  TargetLabel target_;
  std::vector<std::string> labels_;
  Groups<Tally> arms_;
};

}  // namespace

Section analyze_proportion(const AnalysisInput& input) { return Proportions(input).section(); }

}  // namespace patchsweep
