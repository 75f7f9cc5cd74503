#include <fmt/ranges.h>

#include <algorithm>

#include "analysis/grouping.h"
#include "analysis/share_figure.h"
#include "src/base/strings.h"
#include "src/measure/ranking.h"

namespace patchsweep {
namespace {

constexpr size_t most_arms_shown = 120;
constexpr size_t most_findings = 12;
constexpr size_t examples_per_arm = 2;

struct Arm {
  bool is_patched = false;
  std::map<std::string, int64_t> counts;  // by label
  int64_t on_target = 0;
  int64_t unknown_off_target = 0;
  int64_t samples = 0;
  std::vector<Section::Example> examples;

  Share share() const { return {on_target, samples}; }
  int64_t count(std::string_view label) const {
    const auto found = counts.find(std::string(label));
    return found == counts.end() ? 0 : found->second;
  }
};

std::vector<std::string> default_by(const std::vector<JobRows>& jobs) {
  std::vector<std::string> by;
  if (jobs.size() > 1) by.emplace_back("job");
  for (const std::string& name : jobs[0].variables()) {
    const auto is_listed = [&](const JobRows& job) {
      return std::ranges::count(job.variables(), name) > 0 && !job.is_from_table(name);
    };
    if (std::ranges::all_of(jobs, is_listed)) by.push_back(name);
  }
  if (std::ranges::any_of(jobs, [](const JobRows& job) { return job.record().patches > 1; }))
    by.emplace_back("patch");
  by.insert(by.end(), {"site", "layer", "token", "scale", "window"});
  return by;
}

std::string percent(double share) { return fmt::format("{:.0f}%", 100 * share); }

class Proportions {
 public:
  Proportions(const AnalysisSpec& spec, const std::vector<JobRows>& jobs)
      : spec_(spec),
        by_(spec.by.value_or(default_by(jobs))),
        labels_(labels_of(spec.label)),
        hides_text_(uses_tables(jobs)) {
    const bool varies = spec.target && !spec.target->variables().empty();
    target_ = varies        ? "on target"
              : spec.target ? parse_label(spec.label, spec.target->source)
                            : labels_.front();
    for (const JobRows& job : jobs) count(job, varies);
    for (size_t index = 0; index < arms_.all().size(); ++index) {
      const auto subject = describe_group(by_, arms_.all()[index].first,
                                          [&](size_t column) { return !describes_patch(by_[column]); });
      subjects_[subjects_.index_of({subject})].push_back(index);
    }
  }

  Section section() const {
    Section section{.name = spec_.name,
                    .title = fmt::format("The {} in generated texts", label_kinds.of(spec_.label)),
                    .method =
                        "A rule-based reader labels each text, and says unknown where the text does not. A "
                        "share is out of all samples, the unknown "
                        "ones included. Intervals are Wilson's at 95%, and treat samples as independent. "
                        "Identical cells count once.",
                    .numbers = numbers(),
                    .summary = {.columns = {"group", "arm", "samples", target_, "95% interval", "unknown"}}};
    ShareFigure figure{.title = fmt::format("Share {}, with its 95% interval", target_), .parts = parts()};
    for (const auto& [subject, indices] : subjects_.all()) {
      if (section.findings.size() < most_findings) section.findings.push_back(finding(subject[0], indices));
      for (const size_t index : indices) {
        if (figure.bars.size() < most_arms_shown) show(subject[0], index, section, figure);
      }
    }
    if (!figure.bars.empty()) section.figures.push_back(figure.draw());
    if (arms_.all().size() > most_arms_shown || subjects_.all().size() > most_findings)
      section.notes.emplace_back("There are more groups than the page shows; the CSV file has all.");
    if (hides_text_)
      section.notes.emplace_back("No texts are shown, since these prompts hold values from a table.");
    return section;
  }

 private:
  void count(const JobRows& job, bool target_varies) {
    enum Field { identity, sample, site, text };
    scan_grouped(
        job, spec_, by_, {JobRows::cell_identity, "sample", "site", "text"}, [&](const GroupedRow& row) {
          // A baseline is never pooled with patched cells, whatever `by` says.
          const bool is_patched = !row.values[site].empty();
          Row key = row.group;
          key.emplace_back(is_patched ? "patched" : "baseline");
          const size_t index = arms_.index_of(key);
          const std::string wanted =
              target_varies ? at_place(spec_.place, [&] { return parse_label(spec_.label, row.target); })
                            : target_;
          if (!counted_.is_new(index, row.values[identity], row.values[sample], wanted)) return;
          Arm& arm = arms_[index];
          const std::string label(read_label(spec_.label, row.values[text]));
          arm.is_patched = is_patched;
          ++arm.samples;
          ++arm.counts[label];
          arm.on_target += label == wanted ? 1 : 0;
          arm.unknown_off_target += label != wanted && label == unknown_label ? 1 : 0;
          if (!hides_text_ && index < most_arms_shown && arm.examples.size() < examples_per_arm)
            arm.examples.push_back({.label = label, .text = row.values[text]});
        });
  }

  bool has_fixed_target() const { return std::ranges::count(labels_, target_) > 0; }

  std::vector<std::string> parts() const {
    if (!has_fixed_target()) return {target_, "another label", std::string(unknown_label)};
    std::vector<std::string> parts{target_};
    std::ranges::remove_copy(labels_, std::back_inserter(parts), target_);
    return parts;
  }

  std::string name_of(size_t index) const {
    const auto& [key, arm] = arms_.all()[index];
    if (!arm.is_patched) return "no patch";
    const std::string name =
        describe_group(by_, key, [&](size_t column) { return describes_patch(by_[column]); });
    return name.empty() ? "patched" : name;
  }

  void show(const std::string& subject, size_t index, Section& section, ShareFigure& figure) const {
    const Arm& arm = arms_.all()[index].second;
    ShareFigure::Bar bar{.heading = subject, .label = name_of(index), .total = arm.samples};
    if (has_fixed_target()) {
      for (const std::string& part : figure.parts) bar.counts.push_back(arm.count(part));
    } else {
      bar.counts = {arm.on_target, arm.samples - arm.on_target - arm.unknown_off_target,
                    arm.unknown_off_target};
    }
    const auto [low, high] = wilson_interval(arm.share());
    section.summary.rows.push_back({subject, bar.label, format_count(arm.samples),
                                    fmt::format("{} ({})", percent(arm.share().value()), arm.on_target),
                                    fmt::format("{} to {}", percent(low), percent(high)),
                                    format_count(arm.count(unknown_label))});
    for (const Section::Example& example : arm.examples) {
      section.examples.push_back(
          {subject.empty() ? bar.label : subject + "; " + bar.label, example.label, example.text});
    }
    figure.bars.push_back(std::move(bar));
  }

  std::string describe(size_t index) const {
    const Arm& arm = arms_.all()[index].second;
    const auto [low, high] = wilson_interval(arm.share());
    return fmt::format("{} ({} of {}, interval {} to {}, {} unknown)", percent(arm.share().value()),
                       format_count(arm.on_target), format_count(arm.samples), percent(low), percent(high),
                       format_count(arm.count(unknown_label)));
  }

  std::string finding(const std::string& subject, std::vector<size_t> indices) const {
    const auto arm = [&](size_t index) -> const Arm& { return arms_.all()[index].second; };
    std::vector<std::string> clauses;
    if (const auto baseline =
            std::ranges::find(indices, false, [&](size_t index) { return arm(index).is_patched; });
        baseline != indices.end()) {
      clauses.push_back(describe(*baseline) + " without a patch");
      indices.erase(baseline);
    }
    std::ranges::stable_sort(indices, std::greater(),
                             [&](size_t index) { return arm(index).share().value(); });
    if (!indices.empty())
      clauses.push_back(
          fmt::format("{} {}", describe(indices.front()),
                      name_of(indices.front()) == "patched" ? "with one" : "at " + name_of(indices.front())));
    if (indices.size() > 1) {
      clauses.back() += fmt::format(", the highest of {} patched arms; the lowest has {}", indices.size(),
                                    percent(arm(indices.back()).share().value()));
    }
    return fmt::format("{}he share {} is {}.", subject.empty() ? "T" : "For " + subject + ", t", target_,
                       fmt::join(clauses, ", and "));
  }

  Table numbers() const {
    Table table{.columns = by_};
    table.columns.insert(table.columns.end(),
                         {"arm", "label", "count", "samples", "unknown", "share", "low", "high"});
    for (const auto& [key, arm] : arms_.all()) {
      const auto add_row = [&, &group = key, &counted = arm](const std::string& label, int64_t count) {
        const Share share{count, counted.samples};
        const auto [low, high] = wilson_interval(share);
        Row& row = table.rows.emplace_back(group);
        row.insert(row.end(), {label, std::to_string(count), std::to_string(counted.samples),
                               std::to_string(counted.count(unknown_label)), fmt::format("{}", share.value()),
                               fmt::format("{}", low), fmt::format("{}", high)});
      };
      if (!has_fixed_target()) add_row(target_, arm.on_target);
      for (const std::string& label : labels_) add_row(label, arm.count(label));
    }
    return table;
  }

  const AnalysisSpec& spec_;
  std::vector<std::string> by_;
  std::vector<std::string> labels_;
  bool hides_text_;
  std::string target_;
  Groups<Arm> arms_;
  Groups<std::vector<size_t>> subjects_;  // the arms that differ only in their patch
  CountedOnce counted_;
};

}  // namespace

Section analyze_proportion(const AnalysisSpec& spec, const std::vector<JobRows>& jobs) {
  return Proportions(spec, jobs).section();
}

}  // namespace patchsweep
