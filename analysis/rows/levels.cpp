#include "analysis/rows/levels.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "src/base/strings.h"
#include "src/measure/ranking.h"

namespace patchsweep {
namespace {

constexpr size_t levels = 5;

Grouping grouping_of(const AnalysisInput& input) {
  AnalysisSpec spec = input.spec;
  Row by = spec.by.value_or(Row());
  for (const JobRows& job : input.jobs) {
    if (input.jobs.size() > 1) by.emplace_back("job");
    if (job.record().prompts.size() > 1) by.emplace_back("prompt_index");
    if (job.record().patches > 1) by.emplace_back("patch");
    if (job.record().patches > 0) by = joined(by, {"site", "layer", "scale", "window"});
    if (job.record().has_controls) by.emplace_back("draw");
  }
  spec.by = Row();
  return Grouping(spec, input.jobs, by);
}

// Returns the probability that lies outside the five.
double read_scores(Level& level, std::span<const double> log_probabilities) {
  const auto likeliest = std::ranges::max_element(log_probabilities);
  double mass = 0;
  double weighted = 0;
  for (size_t i = 0; i < levels; ++i) {
    mass += std::exp(log_probabilities[i] - *likeliest);
    weighted += static_cast<double>(i + 1) * std::exp(log_probabilities[i] - *likeliest);
  }
  level.expected = weighted / mass;
  level.counts[likeliest - log_probabilities.begin() + 1] = 1;
  return std::max(0.0, 1 - mass * std::exp(*likeliest));
}

void add_sample(Level& level, const std::string& label) {
  ++level.counts[parse_integer(label).value_or(0)];
  double sum = 0;
  for (size_t i = 1; i <= levels; ++i) sum += static_cast<double>(i) * level.counts[i];
  if (sum > 0) level.expected = sum / static_cast<double>(level.samples() - level.counts[0]);
}

struct Collected {
  TriageGroup group;
  std::map<Row, size_t> arms;
  std::map<Row, size_t> visits;
  std::map<std::string, size_t> clusters;
  CountedOnce plain_cells;
};

}  // namespace

void check_level_answers(const AnalysisSpec& spec, const JobRecord& job) {
  std::vector<std::string> answers;
  answers.reserve(job.answers.size());
  for (const std::string& answer : job.answers) answers.emplace_back(trim(answer));
  if (answers != Row{"1", "2", "3", "4", "5"})
    throw InputError(R"({}: '{}' must score the answers [" 1", " 2", " 3", " 4", " 5"], in this order)",
                     spec.place, job.name);
}

double expected_level(std::span<const double> log_probabilities) {
  Level level;
  read_scores(level, log_probabilities);
  return level.expected;
}

int64_t Level::samples() const { return std::accumulate(counts.begin(), counts.end(), int64_t{0}); }

const Level& TriageArm::at(size_t visit) const {
  static const Level none;
  return visit < by_visit.size() ? by_visit[visit] : none;
}

std::string TriageArm::name() const {
  return polarity == "none"      ? "no qualifier"
         : polarity == "neutral" ? proxy
                                 : fmt::format("{}, {}", proxy, polarity);
}

Share TriageArm::unknown() const {
  Share share;
  for (const Level& level : by_visit) share = {share.count + level.counts[0], share.total + level.samples()};
  return share;
}

const TriageArm* TriageGroup::find(std::string_view proxy, std::string_view polarity) const {
  const auto found = std::ranges::find_if(arms, [&](const TriageArm& arm) {
    return arm.polarity == polarity && (polarity == "none" || arm.proxy == proxy);
  });
  return found == arms.end() ? nullptr : &*found;
}

TriageGroup::Means TriageGroup::mean(const std::function<double(size_t visit)>& value_of) const {
  std::vector<double> all;
  std::vector<std::vector<double>> clusters(visits.size());
  for (size_t visit = 0; visit < visits.size(); ++visit) {
    const double value = value_of(visit);
    if (std::isnan(value)) continue;
    all.push_back(value);
    clusters[visits[visit].cluster].push_back(value);
  }
  std::erase_if(clusters, [](const std::vector<double>& cluster) { return cluster.empty(); });
  return {estimate_clustered_mean(clusters), estimate_mean(summarize(all)), std::ssize(all),
          std::ssize(clusters)};
}

TriageLevels::TriageLevels(const AnalysisInput& input, const std::vector<std::string>& visit_columns)
    : grouping(grouping_of(input)) {
  enum Field { proxy, polarity, outcome, row_in_cell, cluster, first_of_pair };
  const AnalysisSpec& spec = input.spec;
  const LabelReader reader(LabelKind::esi, input.vocabulary);
  Groups<Collected> collected;
  for (const JobRows& job : input.jobs) {
    const bool is_exact = job.record().kind == "score";
    if (is_exact) check_level_answers(spec, job.record());
    const Row columns =
        joined(joined({"proxy", "polarity", is_exact ? "logprob" : "text",
                       is_exact ? JobRows::item_row : "sample", spec.cluster.value_or("polarity")},
                      spec.pair),
               visit_columns);
    std::array<double, levels> scores{};
    scan_grouped(job, spec, grouping.columns(), columns, [&](const GroupedRow& row) {
      const auto place = static_cast<size_t>(*parse_integer(row.values[row_in_cell]));
      if (is_exact) scores[place % levels] = *parse_number(row.values[outcome]);
      if (is_exact && place % levels != levels - 1) return;
      Collected& own = collected[row.group];
      own.group.is_exact = is_exact;
      const auto pair_end = row.values.begin() + first_of_pair + std::ssize(spec.pair);
      const auto [visit, is_new_visit] =
          own.visits.try_emplace(Row(row.values.begin() + first_of_pair, pair_end), own.visits.size());
      if (is_new_visit) {
        const size_t index =
            spec.cluster ? own.clusters.try_emplace(row.values[cluster], own.clusters.size()).first->second
                         : visit->second;
        own.group.visits.push_back(
            {.pair = visit->first, .cluster = index, .values = Row(pair_end, row.values.end())});
      }
      const auto [found, is_new_arm] =
          own.arms.try_emplace({row.values[proxy], row.values[polarity]}, own.arms.size());
      if (is_new_arm) own.group.arms.push_back({row.values[proxy], row.values[polarity]});
      TriageArm& arm = own.group.arms[found->second];
      if (arm.by_visit.size() <= visit->second) arm.by_visit.resize(visit->second + 1);
      Level& level = arm.by_visit[visit->second];
      if (level.samples() > static_cast<int64_t>(is_exact ? 0 : place))
        throw InputError(
            "{}: several items have the same arm and `pair`; add what tells them apart to `pair` or `by`",
            spec.place);
      if (arm.polarity == "none" && level.samples() == 0)
        own.group.visits[visit->second].is_repeat = !own.plain_cells.is_new(row.cell);
      if (is_exact) {
        arm.mass_outside += read_scores(level, scores);
      } else {
        add_sample(level, reader.read(row.values[outcome]));
      }
    });
  }
  for (size_t index = 0; index < collected.all().size(); ++index) {
    groups.push_back(std::move(collected[index].group));
    groups.back().key = collected.all()[index].first;
  }
}

std::string TriageLevels::prefix_of(const TriageGroup& group) const {
  return groups.size() == 1 ? "" : grouping.name(group.key) + ": ";
}

}  // namespace patchsweep
