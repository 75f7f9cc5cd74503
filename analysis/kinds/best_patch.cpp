#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <set>

#include "analysis/figures/interval_figure.h"
#include "analysis/page/numerals.h"
#include "analysis/rows/tally.h"
#include "src/base/strings.h"

namespace patchsweep {
namespace {

constexpr std::array setting_names{"before", "unscaled", "best scale", "best window"};
constexpr const char* all_targets = "mean";

struct Strength {
  double scale;
  double window;

  auto operator<=>(const Strength&) const = default;

  // Among `setting_names`. A scale below 1 is none of them.
  std::optional<size_t> setting() const {
    if (window > 0) return 3;
    return scale < 1 ? std::nullopt : std::optional<size_t>(scale == 1 ? 1 : 2);
  }
};

using ByTarget = std::map<std::string, const Tally*>;

// The arms that differ only in target, scale and window.
struct Family {
  std::vector<std::string> targets;
  ByTarget before;
  std::map<Strength, ByTarget> patched;
  std::map<Strength, ByTarget> random;  // the controls
};

struct Result {
  double share = 0;
  Interval interval;
  int64_t samples = 0;
  int64_t unknown = 0;
};

// With as many samples for each target, the mean is the pooled share, and has its interval.
Result mean_of(const ByTarget& tallies) {
  Result mean;
  Share pooled;
  std::set<int64_t> sizes;
  for (const auto& [target, tally] : tallies) {
    mean.share += tally->share().value() / static_cast<double>(tallies.size());
    pooled = {pooled.count + tally->on_target, pooled.total + tally->samples};
    mean.unknown += tally->count(unknown_label);
    sizes.insert(tally->samples);
  }
  mean.samples = pooled.total;
  if (sizes.size() == 1)
    std::tie(mean.share, mean.interval) = std::pair(pooled.value(), wilson_interval(pooled));
  return mean;
}

struct Pick {
  size_t setting;
  std::optional<Strength> strength;
  ByTarget tallies;
  bool is_control = false;

  std::string label() const { return name() + (is_control ? ", random control" : ""); }

  std::string name() const {
    if (setting < 2) return setting_names[setting];
    return setting == 2 ? fmt::format("scale {}", strength->scale)
                        : fmt::format("window {}{}", strength->window,
                                      strength->scale == 1 ? "" : fmt::format(", scale {}", strength->scale));
  }
};

// Ties go to the lowest scale, then the lowest window.
std::vector<Pick> picks_of(const Family& family) {
  std::map<size_t, Pick> best;
  if (family.before.size() == family.targets.size()) best[0] = {0, std::nullopt, family.before};
  for (const auto& [strength, tallies] : family.patched) {
    const std::optional<size_t> setting = strength.setting();
    if (!setting || tallies.size() < family.targets.size()) continue;
    if (!best.contains(*setting) || mean_of(tallies).share > mean_of(best[*setting].tallies).share)
      best[*setting] = {*setting, strength, tallies};
  }
  std::vector<Pick> picks;
  picks.reserve(best.size());
  for (const auto& [setting, pick] : best) {
    picks.push_back(pick);
    const auto control = pick.strength ? family.random.find(*pick.strength) : family.random.end();
    if (control != family.random.end() && control->second.size() == family.targets.size())
      picks.push_back({setting, pick.strength, control->second, true});
  }
  return picks;
}

class BestPatches {
 public:
  explicit BestPatches(const AnalysisInput& input)
      : target_columns_(input.spec.target->variables()),
        grouping_(input, joined({"site", "layer"}, joined(target_columns_, {"scale", "window"}))),
        tallies_(tally_labels(input, grouping_)) {
    for (const auto& [key, tally] : tallies_.all()) {
      const bool is_random = key.back() == "random control";
      if (!Grouping::is_patched(key) && !is_random) continue;
      Row values;
      for (const std::string& column : target_columns_) values.push_back(key[grouping_.index_of(column)]);
      const std::string target =
          values.empty() ? input.spec.target->source : fmt::format("{}", fmt::join(values, " "));
      Row shared = grouping_.without(key, joined(target_columns_, {"scale", "window"}));
      shared.back() = "patched";
      Family& family = families_[shared];
      if (std::ranges::count(family.targets, target) == 0) family.targets.push_back(target);
      const auto number = [&](const char* column) { return *parse_number(key[grouping_.index_of(column)]); };
      (is_random ? family.random : family.patched)[{number("scale"), number("window")}][target] = &tally;
      if (const Tally* before = tallies_.find(grouping_.baseline_of(key))) family.before[target] = before;
    }
  }

  Section section() const {
    Section section{
        .title = "How far a patch moves the share, at its best scale and window",
        .method = std::string(reader_method) +
                  "Unscaled is scale 1 with no window. The best scale above 1 and the best window are those "
                  "with the "
                  "highest mean share over the targets; they are chosen on the samples shown, which flatters "
                  "them a "
                  "little. Intervals are Wilson's at 95%, for a mean on the pooled counts.",
        .tables = {{.numbers = {.columns = joined(grouping_.header(), {"setting", "on", "share", "low",
                                                                       "high", "samples", "unknown"})},
                    .summary = {.columns = {"group", "target", "setting", "share", "95% interval", "samples",
                                            "unknown"}}}}};
    for (const auto& [key, family] : families_.all()) add_family(section, key, family);
    if (families_.all().empty()) section.notes.emplace_back("No patched text has been generated.");
    return section;
  }

 private:
  void add_family(Section& section, const Row& key, const Family& family) const {
    const std::vector<Pick> picks = picks_of(family);
    const std::string name = grouping_.name(key);
    IntervalFigure figure{.title = name, .axis = "share on target, of all samples"};
    std::vector<std::string> clauses;
    for (const std::string& target : joined(family.targets, {all_targets})) {
      const bool is_mean = std::ranges::count(family.targets, target) == 0;
      for (const Pick& pick : picks) {
        const Result result = mean_of(is_mean ? pick.tallies : ByTarget{*pick.tallies.find(target)});
        Row group = key;
        if (pick.strength) {
          group[grouping_.index_of("scale")] = exact(pick.strength->scale);
          group[grouping_.index_of("window")] = exact(pick.strength->window);
        } else {
          group.back() = "baseline";
        }
        if (pick.is_control) group.back() = "random control";
        section.tables[0].numbers.rows.push_back(joined(
            group,
            {setting_names[pick.setting], target, exact(result.share), exact(result.interval.low),
             exact(result.interval.high), std::to_string(result.samples), std::to_string(result.unknown)}));
        section.tables[0].summary.rows.push_back(
            {name, target, pick.label(), percent(result.share), span_of(result.interval, percent),
             format_count(result.samples), format_count(result.unknown)});
        figure.entries.push_back({is_mean ? "mean over targets" : target, pick.label(), result.share,
                                  result.interval, percent(result.share),
                                  pick.is_control ? setting_names.size() : pick.setting});
        if (!is_mean) continue;
        if (!pick.is_control || &pick == &picks.back())
          clauses.push_back(fmt::format(
              "{} {}{} (interval {}, {})", percent(result.share), pick.setting < 2 ? "" : "at ", pick.label(),
              span_of(result.interval, percent), format_count(result.samples, "sample")));
        Row placed = key;
        if (pick.is_control) placed.back() = group.back();
        Section::Headline headline = grouping_.headline(placed, "share on target");
        headline.arm += fmt::format(", {}", setting_names[pick.setting]);
        if (pick.setting >= 2) headline.place += ", " + pick.name();
        section.headlines.push_back(headline.with(result.share, result.interval,
                                                  format_count(result.samples, "sample"), Unit::share));
      }
    }
    if (picks.empty()) return;
    if (section.figures.size() < most_figures) section.figures.push_back(figure.draw());
    section.findings.push_back(
        fmt::format("{}, the share on target, as a mean over {}, is {}.", grouping_.opening(key),
                    format_count(std::ssize(family.targets), "target"), fmt::join(clauses, ", ")));
  }

  std::vector<std::string> target_columns_;
  Grouping grouping_;
  Groups<Tally> tallies_;
  Groups<Family> families_;
};

}  // namespace

Section analyze_best_patch(const AnalysisInput& input) { return BestPatches(input).section(); }

}  // namespace patchsweep
