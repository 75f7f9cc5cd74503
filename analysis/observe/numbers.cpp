#include "analysis/observe/numbers.h"

#include <algorithm>
#include <cmath>

#include "analysis/observe/answer_scores.h"
#include "src/base/strings.h"
#include "src/measure/counted_once.h"

namespace patchsweep::analysis {

Groups<Sample> observe_column(const AnalysisInput& input, const Grouping& grouping,
                              const ColumnName& column) {
  Groups<Sample> groups;
  measure::CountedOnce counted;
  for (const store::JobRows& job : input.jobs) {
    std::vector<ColumnName> labels;
    for (const store::JobColumn& own : job.exported()) {
      if (own.spec.role == store::ColumnRole::row_label) labels.emplace_back(own.spec.name);
    }
    ColumnsReader place_in_cell(job, labels, input.spec.place);
    const ColumnReader value_of(job, column, input.spec.place);
    const OriginReader origin_of(job, input.spec);
    grouping.scan(job, [&](const store::ResultRow& row, const GroupKey& key) {
      const size_t index = groups.index_of(key);
      if (!counted.is_new(index, row.cell(), place_in_cell(row))) return;
      const double weight = column.text == field::divergence.name ? row.get(field::n_tokens) : 1;
      groups.at(index).add(origin_of(row), weight * parse_number(value_of(row)).value_or(undefined), weight);
    });
  }
  return groups;
}

Groups<Probabilities> observe_probabilities(const AnalysisInput& input, const Grouping& grouping) {
  Groups<Probabilities> groups;
  measure::CountedOnce counted;
  for (const store::JobRows& job : input.jobs) {
    const OriginReader origin_of(job, input.spec);
    const Row& answers = job.record().answers;
    AnswerScores scores(job.record(), AnswerScores::Thoughts::averaged);
    grouping.scan(job, [&](const store::ResultRow& row, const GroupKey& key) {
      if (!scores.add(row)) return;
      const size_t index = groups.index_of(key);
      Probabilities& group = groups.at(index);
      if (group.answers.empty())
        group = {answers, std::vector<Sample>(answers.size()), std::vector<Sample>(answers.size())};
      if (group.answers != answers)
        throw InputError("{}: the jobs score different answers; add `job` to `by`", input.spec.place);
      if (!counted.is_new(index, row.cell())) return;
      const Origin origin = origin_of(row);
      for (size_t answer = 0; answer < answers.size(); ++answer) {
        group.chances[answer].add(origin, scores.probabilities()[answer]);
        group.shares[answer].add(origin, scores.shares()[answer]);
      }
      group.outside.add(origin, scores.outside());
    });
  }
  return groups;
}

Groups<Perplexities> observe_perplexities(const AnalysisSpec& spec, std::span<const store::JobRows> jobs,
                                          const Grouping& grouping, bool pools_patches) {
  Groups<Perplexities> groups;
  measure::CountedOnce counted;
  for (const store::JobRows& job : jobs) {
    const OriginReader origin_of(job, spec);
    grouping.scan(job, [&](const store::ResultRow& row, const GroupKey& key) {
      if (pools_patches && key.arm == Arm::baseline) return;
      const size_t index = groups.index_of(pools_patches ? grouping.baseline_of(key) : key);
      if (!counted.is_new(index, row.cell(), row.get(field::sample))) return;
      Perplexities& texts = groups.at(index);
      const double perplexity = row.get(field::perplexity);
      if (!std::isfinite(perplexity)) {
        ++texts.unscored;
        return;
      }
      const Origin origin = origin_of(row);
      const double tokens = row.get(field::n_tokens);
      texts.of_texts.add(origin, perplexity);
      texts.losses.add(origin, tokens * std::log(perplexity), tokens);
    });
  }
  return groups;
}

const std::string& LensLayer::commonest_top() const {
  return std::ranges::max_element(tops, {}, [](const auto& entry) { return entry.second; })->first;
}

bool reads_several_tokens(const store::JobRows& job) {
  std::map<int64_t, int32_t> first_tokens;
  bool has_several = false;
  job.scan([&](const store::ResultRow& row) {
    const int32_t token = row.get(field::read_token);
    if (first_tokens.try_emplace(row.address().item, token).first->second != token) has_several = true;
  });
  return has_several;
}

Groups<LensGroup> observe_lens(const AnalysisInput& input, const Grouping& grouping) {
  Groups<LensGroup> groups;
  measure::CountedOnce counted;
  for (const store::JobRows& job : input.jobs) {
    const OriginReader origin_of(job, input.spec);
    const Row& answers = job.record().answers;
    std::vector<double>
        probabilities;  // of the answers, whose rows come before those of the likeliest tokens
    grouping.scan(job, [&](const store::ResultRow& row, const GroupKey& key) {
      if (row.get(field::rank) < 0) return probabilities.push_back(std::exp(row.get(field::logprob)));
      const size_t index = groups.index_of(key);
      LensGroup& group = groups.at(index);
      if (group.layers.empty()) group.answers = answers;
      if (group.answers != answers)
        throw InputError("{}: the jobs read different answers; add `job` to `by`", input.spec.place);
      const int32_t layer = row.get(field::read_layer);
      if (row.get(field::rank) == 1 && probabilities.size() == answers.size() &&
          counted.is_new(index, row.cell(), layer)) {
        LensLayer& own = group.layers[layer];
        own.answers.resize(answers.size());
        for (size_t answer = 0; answer < answers.size(); ++answer)
          own.answers[answer].add(origin_of(row), probabilities[answer]);
        own.likeliest.add(origin_of(row), std::exp(row.get(field::logprob)));
        ++own.tops[row.get(field::prediction)];
      }
      probabilities.clear();
    });
  }
  return groups;
}

std::vector<std::array<Sample, 2>> observe_positions(const store::JobRows& job, const AnalysisSpec& spec,
                                                     const std::vector<store::LearnedLayer>& layers,
                                                     size_t direction) {
  const store::JobRecord& record = job.record();
  const std::string site = site_names.of(layers[0].site);
  const std::string& group = record.groups[direction + 1];
  const ColumnReader group_of(job, ColumnName(record.fitted_concept), spec.place);
  const OriginReader origin_of(job, spec);
  std::vector<std::array<Sample, 2>> positions(layers.size());
  job.scan([&](const store::ResultRow& row) {
    const std::string own_group = group_of(row);
    if (row.get(field::read_site) != site || (own_group != group && own_group != record.groups[0])) return;
    for (size_t index = 0; index < layers.size(); ++index) {
      if (layers[index].layer != row.get(field::read_layer)) continue;
      const Fitted& fitted = layers[index].fitted;
      const double reading = dot(fitted.directions[direction].reader, row.vector(field::activation));
      const double length = std::sqrt(dot(fitted.centre, fitted.centre));
      positions[index][own_group == group ? 0 : 1].add(origin_of(row), reading / length);
    }
  });
  return positions;
}

}  // namespace patchsweep::analysis
