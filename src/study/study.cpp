#include "src/study/study.h"

#include <algorithm>
#include <limits>

#include "src/io/encoding.h"

namespace patchsweep {
namespace {

ModelSpec parse_model(const Setting& study, const fs::path& folder,
                      const std::optional<std::string>& replacement) {
  const Setting none{.path = "model", .source = study.source};
  const Setting& setting = study.find("model") != nullptr ? *study.find("model") : none;
  setting.allow_only({"name", "revision", "dtype", "template_args"});
  ModelSpec model{.name = replacement.value_or(""), .place = "--model"};
  if (!replacement) {
    const Setting& name = setting.require("name", "\"openai-community/gpt2\" under [model]");
    model = {.name = name.text(), .relative_to = folder, .place = name.place()};
    if (const Setting* revision = setting.find("revision")) model.revision = revision->text();
  }
  if (const Setting* dtype = setting.find("dtype"); dtype != nullptr && dtype->text() != "auto")
    model.dtype = dtype->one_of(dtype_names);
  if (const Setting* arguments = setting.find("template_args")) {
    arguments->entries();
    model.template_arguments = arguments->as_json();
  }
  return model;
}

BatchSpec parse_batch(const Setting& setting) {
  setting.allow_only({"samples", "tokens", "memory_gib"});
  BatchSpec batch;
  if (const Setting* samples = setting.find("samples")) batch.samples = samples->integer(1, 1 << 16);
  if (const Setting* tokens = setting.find("tokens")) batch.tokens = tokens->integer(1, 1 << 20);
  if (const Setting* memory = setting.find("memory_gib"))
    batch.bytes = static_cast<int64_t>(memory->number(0.001, 4096) * 0x1p30);
  return batch;
}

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
  if (other.patches.empty() || other.kind_name() == JobKindName::capture)
    refuse("has no cells to rank; name a score or generate job that has a patch");
  if (other.kind_name() == JobKindName::score) {
    if (rule.label || rule.target) refuse("is ranked by its first answer; remove label and target");
    return;
  }
  if (!rule.label || !rule.target)
    refuse(R"(is a generate job, so say what to count, such as label = "gender", target = "male")");
  if (rule.target->variables().empty())
    at_place(rule.place, [&] { parse_label(*rule.label, rule.target->source); });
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

}  // namespace

StudySource StudySource::read(const fs::path& path, std::vector<std::string> overrides) {
  return {path.string(), read_text(path), std::move(overrides)};
}

Setting StudySource::settings() const {
  Setting root = parse_toml(text, file);
  for (const std::string& assignment : overrides) {
    if (!is_utf8(assignment)) throw InputError("--set: a value is not UTF-8; check the terminal's encoding");
    apply_override(root, assignment);
  }
  root.allow_only({"seed", "model", "batch", "jobs", "analysis"});
  return root;
}

const JobSpec* Study::find_job(std::string_view name) const {
  const auto found = std::ranges::find(jobs, name, &JobSpec::name);
  return found == jobs.end() ? nullptr : &*found;
}

Study parse_study(StudySource source, const std::optional<std::string>& model) {
  const Setting root = source.settings();
  const fs::path folder = fs::path(source.file).parent_path();
  Study study{.source = std::move(source),
              .model = parse_model(root, folder, model),
              .analyses = parse_analyses(root)};
  if (const Setting* seed = root.find("seed"))
    study.seed = seed->integer(0, std::numeric_limits<int64_t>::max());
  if (const Setting* batch = root.find("batch")) study.batch = parse_batch(*batch);
  if (const Setting* jobs = root.find("jobs")) {
    for (const Setting& job : jobs->entries()) study.jobs.push_back(parse_job(job, folder));
  }
  if (study.jobs.empty()) root.fail("the study has no jobs; add one under [jobs.NAME]");
  check_references(study);
  for (const AnalysisSpec& analysis : study.analyses) {
    for (const std::string& name : analysis.jobs) {
      analysis.check_job_kind(name, job_kinds.of(job_named(study, name, analysis.place).kind_name()));
    }
  }
  order_jobs(study.jobs);
  return study;
}

}  // namespace patchsweep
