#include "analysis/rows/levels.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "src/base/strings.h"
#include "src/measure/counted_once.h"
#include "src/measure/ranking.h"

namespace patchsweep::analysis {
namespace {

constexpr size_t levels = 5;

Grouping triage_grouping(const AnalysisInput& input) {
  std::vector<ColumnName> columns = columns_named(input.spec.by.value_or(Row()));
  std::erase_if(columns, [&](const ColumnName& name) {
    return ColumnReader(input.jobs[0], name, input.spec.place).is_arm();
  });
  for (const store::JobRows& job : input.jobs) {
    const store::JobRecord& record = job.record();
    if (input.jobs.size() > 1) columns.emplace_back(job_field);
    if (record.prompts.size() > 1) columns.emplace_back(field::prompt_index);
    if (record.patches > 1) columns.emplace_back(field::patch);
    if (record.patches > 0)
      columns.insert(columns.end(), {field::site, field::layer, field::scale, field::window});
    if (record.has_controls) columns.emplace_back(field::draw);
  }
  return {input, columns};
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

// A group whose rows are still being read.
class GrowingGroup {
 public:
  TriageGroup group;

  // `cluster` is unset where each visit is a cluster of its own.
  size_t visit_index(const Row& pair, const std::optional<std::string>& cluster, const Row& values) {
    const auto [visit, is_new] = visits_.try_emplace(pair, visits_.size());
    if (is_new) {
      const size_t index =
          cluster ? clusters_.try_emplace(*cluster, clusters_.size()).first->second : visit->second;
      group.visits.push_back({.pair = pair, .cluster = index, .values = values});
    }
    return visit->second;
  }

  TriageArm& arm(const std::string& proxy, const std::string& polarity) {
    const auto [found, is_new] = arms_.try_emplace({proxy, polarity}, arms_.size());
    if (is_new) group.arms.push_back({proxy, polarity});
    return group.arms[found->second];
  }

  bool has_seen_plain_cell(int64_t cell) { return !plain_cells_.is_new(cell); }

 private:
  std::map<Row, size_t> arms_;
  std::map<Row, size_t> visits_;
  std::map<std::string, size_t> clusters_;
  measure::CountedOnce plain_cells_;
};

}  // namespace

void check_level_answers(const AnalysisSpec& spec, const store::JobRecord& job) {
  std::vector<std::string> answers;
  answers.reserve(job.answers.size());
  for (const std::string& answer : job.answers) answers.emplace_back(trim(answer));
  if (answers != Row{"1", "2", "3", "4", "5"})
    throw InputError(R"({}: '{}' must score the answers [" 1", " 2", " 3", " 4", " 5"], in this order)",
                     spec.place, job.name);
}

Pairing parse_visit_pairing(const study::Setting& analysis) {
  analysis.require("pair", R"("stay_id")");
  const study::Setting* label = analysis.find("label");
  if (label != nullptr && label->text() != measure::label_kinds.of(measure::LabelKind::esi))
    label->fail(R"(this kind of analysis reads only "esi")");
  return Pairing::parse(analysis);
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
  ClusteredValues<size_t> by_cluster;
  for (size_t visit = 0; visit < visits.size(); ++visit) {
    const double value = value_of(visit);
    if (std::isnan(value)) continue;
    all.push_back(value);
    by_cluster.add(visits[visit].cluster, value);
  }
  const ClusteredMean clustered = by_cluster.mean();
  return {clustered.estimate(), estimate_mean(summarize(all)), clustered.count(), clustered.clusters()};
}

TriageLevels::TriageLevels(const AnalysisInput& input, const Pairing& pairing, const Row& visit_columns)
    : grouping(triage_grouping(input)) {
  const std::string& place = input.spec.place;
  const measure::LabelReader reader(measure::LabelKind::esi, input.vocabulary);
  Groups<GrowingGroup> growing;
  for (const store::JobRows& job : input.jobs) {
    const bool is_exact = !job.record().answers.empty();
    if (is_exact) check_level_answers(input.spec, job.record());
    const ColumnReader proxy_of(job, ColumnName(proxy_variable), place);
    const ColumnReader polarity_of(job, ColumnName(polarity_variable), place);
    ColumnsReader pair_of(job, pairing.columns, place);
    ColumnsReader cluster_of(job, pairing.cluster ? Row{*pairing.cluster} : Row(), place);
    ColumnsReader values_of(job, visit_columns, place);
    std::array<double, levels> scores{};
    grouping.scan(job, [&](const store::ResultRow& row, const GroupKey& key) {
      // A scored cell has a row for each level, and counts once the last of them is read.
      if (is_exact) {
        const size_t answer = row.address().row % levels;
        scores[answer] = row.get(field::logprob);
        if (answer + 1 < levels) return;
      }
      GrowingGroup& own = growing[key];
      own.group.is_exact = is_exact;
      const auto cluster = pairing.cluster ? std::optional(cluster_of(row).front()) : std::nullopt;
      const size_t visit = own.visit_index(pair_of(row), cluster, values_of(row));
      TriageArm& arm = own.arm(proxy_of(row), polarity_of(row));
      if (arm.by_visit.size() <= visit) arm.by_visit.resize(visit + 1);
      Level& level = arm.by_visit[visit];
      if (level.samples() > (is_exact ? 0 : row.get(field::sample)))
        throw InputError(
            "{}: several items have the same arm and `pair`; add what tells them apart to `pair` or `by`",
            place);
      if (arm.polarity == "none" && level.samples() == 0)
        own.group.visits[visit].is_repeat = own.has_seen_plain_cell(row.cell());
      if (is_exact) {
        arm.mass_outside += read_scores(level, scores);
      } else {
        add_sample(level, reader.read(row.reply()));
      }
    });
  }
  for (size_t index = 0; index < growing.all().size(); ++index) {
    groups.push_back(std::move(growing.at(index).group));
    groups.back().key = growing.all()[index].first;
  }
}

std::string TriageLevels::prefix_of(const TriageGroup& group) const {
  return groups.size() == 1 ? "" : grouping.name(group.key) + ": ";
}

}  // namespace patchsweep::analysis
