#include "src/study/spec/job_graph.h"

#include <algorithm>
#include <ranges>

namespace patchsweep::study {
namespace {

const JobSpec& job_named(const Study& study, const std::string& name, const std::string& place) {
  if (const JobSpec* job = study.find_job(name)) return *job;
  throw InputError("{}: there is no job '{}'; {}", place, name, suggest(name, names_of(study.jobs)));
}

void check_best(const Study& study, const BestRule& rule) {
  const JobSpec& other = job_named(study, rule.job, rule.place);
  const auto refuse = [&](std::string_view reason) {
    throw InputError("{}: '{}' {}", rule.place, rule.job, reason);
  };
  if (rule.top) {
    if (other.ranked_by != RankedBy::estimate) refuse("is no screen job; name one, with kind = \"screen\"");
    return;
  }
  if (other.ranked_by == RankedBy::estimate)
    refuse(fmt::format(R"(has only estimates; run its best cells with cells = {{ best = "{}", top = 30 }})",
                       rule.job));
  if (other.own->thinks_first())
    refuse("samples thoughts, and a ranking of its cells would follow chance; name the cells yourself");
  if (other.swept_patches().empty() || other.ranked_by == RankedBy::nothing)
    refuse("has no cells to rank; name a score or generate job that has a patch");
  if (other.ranked_by == RankedBy::first_answer) {
    if (rule.label || rule.target) refuse("is ranked by its first answer; remove label and target");
    return;
  }
  if (!rule.label || !rule.target)
    refuse(fmt::format(R"(is a {} job, so say what to count, such as label = "gender", target = "male")",
                       other.kind));
  if (rule.target->variables().empty())
    at_place(rule.place,
             [&] { measure::LabelReader(*rule.label, study.vocabulary).parse(rule.target->source); });
}

void check_has_heads(const Study& study, const BestRule& rule) {
  const JobSpec& other = job_named(study, rule.job, rule.place);
  if (std::ranges::count(other.swept_patches(), Site::head, &PatchSpec::site) > 0) return;
  throw InputError(R"({}: '{}' has no heads to rank; name a job with a patch at the site "head")", rule.place,
                   rule.job);
}

void check_references(const Study& study) {
  for (const JobSpec& job : study.jobs) {
    for (const auto& [name, place] : job.dependencies()) job_named(study, name, place);
    for (const PatchSpec& patch : job.patches) {
      for (const BestRule* rule : patch.best_rules()) check_best(study, *rule);
      if (patch.heads.best) check_has_heads(study, *patch.heads.best);
    }
  }
}

// A patch with `cells` and no `tokens` has the tokens that were screened at its site.
void inherit_tokens(const Study& study, PatchSpec& patch) {
  if (!patch.cells) return;
  const JobSpec& screen = job_named(study, patch.cells->job, patch.cells->place);
  const auto screened = std::ranges::find(screen.swept_patches(), patch.site, &PatchSpec::site);
  if (screened == screen.swept_patches().end())
    throw InputError("{}: '{}' has no patch at the site {}; give both jobs the same site", patch.cells->place,
                     screen.name, site_names.of(patch.site));
  if (patch.tokens.empty()) patch.tokens = screened->tokens;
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

// A job that follows another, as a perplexity job does, has that job's items and cells.
void inherit_cells(const Study& study, JobSpec& job) {
  if (!job.follows) return;
  const JobSpec& followed = job_named(study, job.follows->job, job.follows->place);
  at_place(job.follows->place, [&] { job.own->follow(followed); });
  job.prompts = followed.prompts;
  job.prefill = followed.prefill;
  job.chat = followed.chat;
  job.focus = followed.focus;
  job.axes = followed.axes;
  job.patches = followed.patches;
  job.only = followed.only;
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
  for (JobSpec& job : study.jobs) {
    for (PatchSpec& patch : job.patches) inherit_tokens(study, patch);
  }
  for (JobSpec& job : study.jobs) inherit_cells(study, job);
  check_references(study);
  order_jobs(study.jobs);
  drop_unneeded(study);
}

}  // namespace patchsweep::study
