#include "analysis/observe/expert_use.h"

#include "src/core/site.h"
#include "src/measure/counted_once.h"

namespace patchsweep::analysis {

void ExpertUse::add(const Origin& origin, std::span<const float> weights) {
  Case& own = cases_[origin.case_key];
  own.origin = origin;
  own.chosen.resize(weights.size());
  ++own.tokens;
  for (size_t expert = 0; expert < weights.size(); ++expert)
    own.chosen[expert] += weights[expert] > 0 ? 1 : 0;
}

Sample ExpertUse::shares_of(size_t expert) const {
  Sample shares;
  shares.reserve(cases_.size());
  for (const auto& [key, own] : cases_)
    shares.add(own.origin, static_cast<double>(own.chosen.at(expert)) / static_cast<double>(own.tokens));
  return shares;
}

void check_is_router(const AnalysisSpec& spec, const std::string& job, const std::string& site) {
  if (site != site_names.of(Site::router))
    throw InputError(R"({}: '{}' must capture sites = ["router"])", spec.place, job);
}

Groups<ExpertsOfGroup> observe_experts(const AnalysisInput& input, const Grouping& grouping,
                                       const Design& design) {
  Groups<ExpertsOfGroup> groups;
  measure::CountedOnce counted;
  for (const store::JobRows& job : input.jobs) {
    const OriginReader origin_of(job, input.spec);
    const SideReader sides(job, *design.contrast, input.spec.place);
    ColumnsReader case_of(job, design.case_columns(job, input.spec), input.spec.place);
    grouping.scan(job, [&](const store::ResultRow& row, const GroupKey& key) {
      check_is_router(input.spec, job.record().name, row.get(field::read_site));
      const std::optional<size_t> side = sides.side_of(sides.column()(row));
      if (!side) return;
      const size_t group = groups.index_of(key);
      const int32_t layer = row.get(field::read_layer);
      if (!counted.is_new(group, *side, row.cell(), layer, row.get(field::read_token))) return;
      const Origin origin = design.pair.empty() ? origin_of(row) : origin_of(row, case_of(row));
      groups.at(group)[layer][*side].add(origin, row.vector(field::activation));
    });
  }
  return groups;
}

}  // namespace patchsweep::analysis
