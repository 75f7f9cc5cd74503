#include "analysis/stats/share_difference.h"

#include <algorithm>
#include <cmath>

namespace patchsweep {
namespace {

struct Counts {
  Share all;
  Share known;
};

Counts add_side(ShareDifference& difference, size_t side, const std::vector<Reading>& readings) {
  const int64_t on_target = std::ranges::count(readings, 1.0, &Reading::value);
  const int64_t unknown = std::ranges::count(readings, unknown_label, &Reading::label);
  const int64_t known_on_target = std::ranges::count_if(
      readings, [](const Reading& reading) { return reading.value == 1 && reading.label != unknown_label; });
  difference.shares[side].count += on_target;
  difference.shares[side].total += std::ssize(readings);
  difference.unknown[side] += unknown;
  return {{on_target, std::ssize(readings)}, {known_on_target, std::ssize(readings) - unknown}};
}

}  // namespace

ShareDifference compare_unpaired(const Comparison& comparison) {
  ShareDifference difference{.test = "Fisher"};
  const Counts first = add_side(difference, 0, comparison.sides[0].readings());
  const Counts second = add_side(difference, 1, comparison.sides[1].readings());
  difference.estimate = compare_shares(first.all, second.all);
  difference.of_known = first.known.value() - second.known.value();
  return difference;
}

ShareDifference compare_paired(const Comparison& comparison, bool is_clustered) {
  const auto& [first_side, second_side] = comparison.sides;
  ShareDifference difference{.unmatched = std::ssize(first_side.by_pair) + std::ssize(second_side.by_pair)};
  Groups<std::vector<double>> by_cluster;
  std::vector<double> all;
  std::vector<double> known;
  std::set<std::array<std::set<std::string>, 2>> seen;
  for (const auto& [pair, member] : first_side.by_pair) {
    const auto other = second_side.by_pair.find(pair);
    if (other == second_side.by_pair.end()) continue;
    difference.unmatched -= 2;
    if (!seen.insert({member.cells, other->second.cells}).second) continue;
    const Counts first = add_side(difference, 0, member.readings);
    const Counts second = add_side(difference, 1, other->second.readings);
    all.push_back(first.all.value() - second.all.value());
    by_cluster[is_clustered ? Row{member.cluster} : pair].push_back(all.back());
    if (const double of_known = first.known.value() - second.known.value(); !std::isnan(of_known))
      known.push_back(of_known);
  }
  std::vector<std::vector<double>> clusters;
  for (const auto& [name, values] : by_cluster.all()) clusters.push_back(values);
  difference.pairs = std::ssize(all);
  difference.clusters = std::ssize(clusters);
  difference.of_known = summarize(known).mean;
  difference.estimate = estimate_clustered_mean(clusters);
  difference.test = difference.clusters < difference.pairs ? "clustered t" : "paired t";
  const auto has_one_sample_each = [&](const Share& share) { return share.total == difference.pairs; };
  if (!all.empty() && difference.clusters == difference.pairs &&
      std::ranges::all_of(difference.shares, has_one_sample_each)) {
    difference.test = "McNemar";
    difference.estimate.p = mcnemar_p(std::ranges::count(all, 1.0), std::ranges::count(all, -1.0));
  }
  return difference;
}

}  // namespace patchsweep
