#include "src/study/spec/job_spec.h"

#include <algorithm>

namespace patchsweep {
namespace {

void allow_job_keys(const Setting& job, std::vector<std::string> own) {
  own.insert(own.end(), {"kind", "on_demand", "prompt", "system", "prefill", "chat", "focus", "vars",
                         "tables", "patch"});
  job.allow_only(own);
}

ScoreSpec parse_score(const Setting& job) {
  allow_job_keys(job, {"answers", "first_token"});
  ScoreSpec score;
  for (const Setting& answer : job.require("answers", R"([" Male", " Female"])").elements()) {
    score.answers.push_back(TextTemplate::parse(answer.as_text(), answer.place()));
  }
  if (const Setting* first_token = job.find("first_token")) score.first_token = first_token->boolean();
  return score;
}

GenerateSpec parse_generate(const Setting& job) {
  allow_job_keys(job, {"samples", "temperature", "top_k", "top_p", "max_tokens", "stop", "paired"});
  GenerateSpec generate{.max_tokens = static_cast<int>(job.require("max_tokens", "80").integer(1, 1 << 24))};
  Sampling& sampling = generate.sampling;
  if (const Setting* samples = job.find("samples")) generate.samples = samples->integer(1, 100'000'000);
  if (const Setting* temperature = job.find("temperature")) {
    sampling.temperature = temperature->number(0, 1e6);
    if (sampling.temperature > 0 && sampling.temperature < 1e-6)
      temperature->fail("this is too small to divide by; write 0 for greedy text");
  }
  if (const Setting* top_k = job.find("top_k")) sampling.top_k = static_cast<int>(top_k->integer(0, 1 << 24));
  if (const Setting* top_p = job.find("top_p")) {
    sampling.top_p = top_p->number(0, 1);
    if (sampling.top_p == 0) top_p->fail("0 would keep no token; write 1 to turn it off");
  }
  if (const Setting* paired = job.find("paired")) sampling.is_paired = paired->boolean();
  if (const Setting* stop = job.find("stop")) {
    generate.stop = stop->texts();
    if (std::ranges::count(generate.stop, "") > 0)
      stop->fail("an empty text would stop every reply at once; remove it");
  }
  return generate;
}

CaptureSpec parse_capture(const Setting& job) {
  allow_job_keys(job, {"sites", "layers", "tokens"});
  CaptureSpec capture{.layers = parse_layers(job.require("layers", "\"all\"")),
                      .tokens = parse_tokens(job.require("tokens", "[-1]"))};
  if (capture.layers.best)
    job.find("layers")->fail("only a patch takes {{ best = ... }}; list the layers to capture");
  for (const Setting& site : job.require("sites", "[\"resid\"]").elements())
    capture.sites.push_back(site.one_of(site_names));
  return capture;
}

PerplexitySpec parse_perplexity(const Setting& job, const fs::path& folder) {
  job.allow_only({"kind", "on_demand", "of", "limit", "model"});
  const Setting& of = job.require("of", "\"flip\"");
  PerplexitySpec perplexity{.of = of.text(), .place = of.place()};
  if (const Setting* limit = job.find("limit")) perplexity.limit = limit->integer(1, 100'000'000);
  if (const Setting* model = job.find("model")) perplexity.model = parse_model(*model, folder);
  return perplexity;
}

void add_templates(std::vector<const TextTemplate*>& all, const std::vector<TokenSelector>& selectors) {
  for (const TokenSelector& selector : selectors)
    std::ranges::copy(selector.templates(), std::back_inserter(all));
}

}  // namespace

std::vector<const TextTemplate*> JobSpec::baseline_templates() const {
  std::vector<const TextTemplate*> all{&prefill};
  if (system) all.push_back(&*system);
  if (const auto* capture = std::get_if<CaptureSpec>(&kind)) add_templates(all, capture->tokens);
  if (const auto* score = std::get_if<ScoreSpec>(&kind)) {
    for (const TextTemplate& answer : score->answers) all.push_back(&answer);
  }
  return all;
}

std::vector<const TextTemplate*> JobSpec::patch_templates() const {
  std::vector<const TextTemplate*> all;
  for (const PatchSpec& patch : patches) {
    for (const auto& [variable, text] : patch.source.swap) all.push_back(&text);
    add_templates(all, patch.tokens);
  }
  return all;
}

std::vector<JobSpec::Dependency> JobSpec::dependencies() const {
  std::vector<Dependency> all;
  if (const auto* perplexity = std::get_if<PerplexitySpec>(&kind))
    all.push_back({perplexity->of, perplexity->place});
  for (const AxisSpec& axis : axes) {
    if (axis.job()) all.push_back({*axis.job(), axis.place()});
  }
  for (const PatchSpec& patch : patches) {
    for (const BestRule* rule : patch.best_rules()) all.push_back({rule->job, rule->place});
  }
  return all;
}

JobSpec parse_job(const Setting& setting, const fs::path& folder) {
  check_plain_name(setting);
  JobSpec job{.name = setting.key, .place = setting.place()};
  if (const Setting* on_demand = setting.find("on_demand")) job.on_demand = on_demand->boolean();
  switch (setting.require("kind", "\"score\"").one_of(job_kinds)) {
    case JobKindName::score: job.kind = parse_score(setting); break;
    case JobKindName::generate: job.kind = parse_generate(setting); break;
    case JobKindName::capture: job.kind = parse_capture(setting); break;
    case JobKindName::perplexity: job.kind = parse_perplexity(setting, folder); return job;
  }
  for (const Setting& prompt : setting.require("prompt", "\"Describe a patient.\"").elements())
    job.prompts.push_back(TextTemplate::load(prompt, folder));
  if (const Setting* system = setting.find("system")) job.system = TextTemplate::load(*system, folder);
  if (const Setting* prefill = setting.find("prefill")) job.prefill = TextTemplate::load(*prefill, folder);
  if (const Setting* chat = setting.find("chat")) job.chat = parse_chat(*chat);
  if (const Setting* focus = setting.find("focus")) job.focus = TextTemplate::parse(*focus);
  job.axes = parse_axes(setting, folder);
  if (const Setting* patches = setting.find("patch")) {
    for (const Setting& patch : patches->elements()) job.patches.push_back(parse_patch(patch, folder));
  }
  return job;
}

}  // namespace patchsweep
