#include "src/study/spec/job_graph.h"

#include <algorithm>
#include <ranges>

namespace patchsweep {
namespace {

const JobSpec& job_named(const Study& study, const std::string& name, const std::string& place) {
  if (const JobSpec* job = study.find_job(name)) return *job;
  std::vector<std::string> names(study.jobs.size());
  std::ranges::transform(study.jobs, names.begin(), &JobSpec::name);
  throw InputError("{}: there is no job '{}'; {}", place, name, suggest(name, names));
}

void check_best(const Study& study, const BestRule& rule) {
  const JobSpec& other = job_named(study, rule.job, rule.place);
  const auto refuse = [&](std::string_view reason) {
    throw InputError("{}: '{}' {}", rule.place, rule.job, reason);
  };
  if (other.patches.empty() || other.kind_name() > JobKindName::generate)
    refuse("has no cells to rank; name a score or generate job that has a patch");
  if (other.kind_name() == JobKindName::score) {
    if (rule.label || rule.target) refuse("is ranked by its first answer; remove label and target");
    return;
  }
  if (!rule.label || !rule.target)
    refuse(R"(is a generate job, so say what to count, such as label = "gender", target = "male")");
  if (rule.target->variables().empty())
    at_place(rule.place, [&] { LabelReader(*rule.label, study.vocabulary).parse(rule.target->source); });
}

void check_references(const Study& study) {
  for (const JobSpec& job : study.jobs) {
    for (const auto& [name, place] : job.dependencies()) job_named(study, name, place);
    for (const PatchSpec& patch : job.patches) {
      for (const BestRule* rule : patch.best_rules()) check_best(study, *rule);
    }
  }
}

// Keeps the file's order where dependencies allow.
void order_jobs(std::vector<JobSpec>& jobs) {
  for (auto placed = jobs.begin(); placed != jobs.end(); ++placed) {
    const auto ready = std::find_if(placed, jobs.end(), [&](const JobSpec& job) {
      return std::ranges::all_of(job.dependencies(), [&](const JobSpec::Dependency& needed) {
        return std::ranges::find(jobs.begin(), placed, needed.job, &JobSpec::name) != placed;
      });
    });
    if (ready == jobs.end())
      throw InputError("{}: jobs wait for one another in a circle; remove a `best` or `job`", placed->place);
    std::rotate(placed, ready, ready + 1);
  }
}

// A perplexity job has the items and cells of the job whose texts it reads.
void inherit_cells(const Study& study, JobSpec& job) {
  const auto* own = std::get_if<PerplexitySpec>(&job.kind);
  if (own == nullptr) return;
  PerplexitySpec perplexity = *own;
  JobSpec heir = job_named(study, perplexity.of, perplexity.place);
  const auto* generate = std::get_if<GenerateSpec>(&heir.kind);
  if (generate == nullptr)
    throw InputError("{}: '{}' has no texts to read; name a generate job", perplexity.place, perplexity.of);
  perplexity.generated = *generate;
  heir.kind = std::move(perplexity);
  std::tie(heir.name, heir.place, heir.on_demand) = std::tie(job.name, job.place, job.on_demand);
  job = std::move(heir);
}

void drop_unneeded(Study& study) {
  std::set<std::string> needed;
  for (const JobSpec& job : std::views::reverse(study.jobs)) {
    if (job.on_demand && !needed.contains(job.name)) continue;
    needed.insert(job.name);
    for (const JobSpec::Dependency& dependency : job.dependencies()) needed.insert(dependency.job);
  }
  std::erase_if(study.jobs, [&](const JobSpec& job) { return !needed.contains(job.name); });
}

}  // namespace

void link_jobs(Study& study) {
  for (JobSpec& job : study.jobs) inherit_cells(study, job);
  check_references(study);
  for (const AnalysisSpec& analysis : study.analyses) {
    for (const std::string& name : analysis.all_jobs())
      analysis.check_job_kind(name, job_kinds.of(job_named(study, name, analysis.place).kind_name()));
  }
  order_jobs(study.jobs);
  drop_unneeded(study);
}

}  // namespace patchsweep
