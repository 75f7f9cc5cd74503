#include "analysis/render/methods.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "src/base/shorten.h"
#include "src/base/strings.h"
#include "src/study/study.h"

namespace patchsweep::analysis {
namespace {

std::string describe_model(const store::ModelRecord& model) {
  if (!model.endpoint.empty())
    return fmt::format("{} through the chat API at {}{}", model.name, model.endpoint, model.particulars());
  constexpr size_t commit_digits = 12;
  const std::string revision =
      model.commit.empty() ? "" : fmt::format("revision {}, ", model.commit.substr(0, commit_digits));
  return fmt::format("{} ({}{} layers, {}{})", model.name, revision, model.layers, model.dtype,
                     model.particulars());
}

std::string describe_prompts(const store::JobRecord& job, const study::Setting& setting,
                             const Row& previous_prompts) {
  constexpr size_t longest = 400;
  std::string text = format_count(job.items, "prompt");
  if (!job.prompts.empty() && job.prompts == previous_prompts) {
    text += " of the same form";
  } else if (!job.prompts.empty()) {
    // A counterfactual audit keeps a case's text and its added sentence in two columns.
    const std::string form = replace_all(job.prompts[0], "{case}{added}", "[the case]");
    const study::Setting* messages = setting.find("messages");
    if (messages == nullptr) {
      text += fmt::format(" of the form “{}”", shorten(trim(form), longest));
    } else if (messages->is<std::string>()) {
      text += ", each a conversation";
    } else {
      text += fmt::format(", each a conversation of {} that ends in “{}”",
                          format_count(std::ssize(messages->elements()), "message"),
                          shorten(trim(form), longest));
    }
    if (job.prompts.size() > 1)
      text += fmt::format(" or of {}", format_count(std::ssize(job.prompts) - 1, "other wording"));
  }
  if (setting.find("system") != nullptr) text += ", after a system message";
  if (const study::Setting* role = setting.find("role"); role != nullptr && role->text() == "system")
    text += ", given as a system message with no user turn";
  const study::Setting* prefill = setting.find("prefill");
  if (prefill != nullptr && prefill->is<std::string>())
    text += fmt::format(", with the {} begun as “{}”", job.thoughts > 0 ? "answer" : "reply",
                        shorten(prefill->text(), longest));
  return text;
}

std::string describe_sampling(const study::Setting& setting) {
  const study::Setting* temperature = setting.find("temperature");
  std::string text = "temperature " + (temperature == nullptr ? "1" : temperature->as_text());
  for (const char* key : {"top_k", "top_p"}) {
    if (const study::Setting* limit = setting.find(key))
      text += fmt::format(", {} {}", key, limit->as_text());
  }
  if (const study::Setting* tokens = setting.find("max_tokens"))
    text += fmt::format(", at most {} tokens", tokens->as_text());
  return text;
}

std::string describe_patches(const store::JobRecord& job, const study::Setting& setting) {
  const study::Setting* patches = setting.find("patch");
  if (patches == nullptr) return "";
  std::set<std::string> sites;
  for (const study::Setting& patch : patches->elements()) {
    if (const study::Setting* site = patch.find("site")) sites.insert(site->as_text());
  }
  return fmt::format(" It did so without a patch, and with activations patched at {}{}.",
                     fmt::join(sites, " and "), job.has_controls ? ", beside controls" : "");
}

std::string describe_job(const store::Results& results, const store::JobRecord& job,
                         const study::Setting& setting, const Row& previous_prompts) {
  const int64_t rows = results.saved_rows(job.name);
  const std::string prompts = describe_prompts(job, setting, previous_prompts);
  std::string work;
  if (job.kind == "fit") {
    const Row methods = setting.find("method") == nullptr ? Row() : setting.find("method")->texts();
    work = fmt::format("learned directions for {} ({}) from the activations on {}", job.fitted_concept,
                       fmt::join(methods, ", "), prompts);
  } else if (job.kind == "table") {
    work = "saved a table, which no model read";
  } else if (job.kind == "lens") {
    work = "applied the logit lens to " + prompts;
  } else if (job.kind == "divergence") {
    work = fmt::format("measured the perplexity of {}, and the divergence from the unpatched model on them",
                       format_count(job.items, "text"));
  } else if (!job.answers.empty()) {
    Row answers;
    for (const std::string& answer : job.answers) answers.push_back(fmt::format("“{}”", trim(answer)));
    work =
        fmt::format("computed the probabilities of the answers {} for {}", fmt::join(answers, ", "), prompts);
    if (job.thoughts > 0)
      work += fmt::format(", after each of {} that the model wrote for the prompt ({})",
                          format_count(job.thoughts, "thought"), describe_sampling(setting));
  } else if (job.kind == "generate") {
    work = fmt::format("generated {} ({}) for {}", format_count(rows, "text"), describe_sampling(setting),
                       prompts);
  } else if (job.kind == "perplexity") {
    work = fmt::format("measured the perplexity of {} under {}", format_count(rows, "text"), job.model.name);
  } else {
    work = fmt::format("stored {} for {}", format_count(rows, "result"), prompts);
  }
  if (job.kind != "perplexity" && job.model.name != results.manifest().jobs[0].model.name)
    work += ", with " + describe_model(job.model);
  return fmt::format(" The job “{}” {}.{}", job.name, work, describe_patches(job, setting));
}

std::string describe_compute(const std::vector<store::LaunchRecord>& launches) {
  std::set<std::string> devices;
  double seconds = 0;
  double rank_seconds = 0;
  int most_ranks = 1;
  bool is_timed = true;
  for (const store::LaunchRecord& launch : launches) {
    devices.insert(launch.devices.begin(), launch.devices.end());
    seconds += launch.seconds;
    rank_seconds += launch.seconds * launch.ranks;
    most_ranks = std::max(most_ranks, launch.ranks);
    is_timed = is_timed && launch.seconds > 0;
  }
  const std::string where =
      fmt::format("{} on {}", format_count(most_ranks, "rank"), fmt::join(devices, " and "));
  if (seconds == 0) return fmt::format(" The work ran as {}.", where);
  const std::string summed =
      most_ranks > 1 ? fmt::format(", or {} summed over ranks", format_duration(rank_seconds)) : "";
  return fmt::format(" The work ran as {}, and took {}{}{}.", where, is_timed ? "" : "at least ",
                     format_duration(seconds), summed);
}

std::string describe_tests(int64_t tests) {
  std::string text = " Intervals are at 95%, and tests are two-sided.";
  if (tests > 0)
    text += fmt::format(
        " We compared every two groups under each wording, on each answer or other outcome and on the level, "
        "the decisions, "
        "the "
        "unusable replies and the movement of single cases, where these apply. The p-values of these {} were "
        "corrected together by Holm's method. Groups were said to differ where a corrected p was below 0.05 "
        "and "
        "the gap was at least the smallest that would matter. A gap was said to be ruled out only if its "
        "interval "
        "lay below that size, and its estimate did too after allowing for kinds of case that were not seen.",
        format_count(tests, "test"));
  return text;
}

}  // namespace

std::string describe_methods(const store::Results& results, int64_t tests) {
  const store::Manifest& manifest = results.manifest();
  if (manifest.jobs.empty()) return "";
  if (manifest.launches.empty()) return "We used patchsweep " PATCHSWEEP_VERSION "." + describe_tests(tests);
  const std::map<std::string, std::string>& versions = manifest.launches.back().versions;
  const std::string version = versions.contains("patchsweep") ? " " + versions.at("patchsweep") : "";
  std::string text = fmt::format("We studied {} with patchsweep{} (seed {}), beginning on {:.10}.",
                                 describe_model(manifest.jobs[0].model), version, manifest.seed,
                                 manifest.launches[0].started);
  const study::Setting settings = study::settings_of(manifest.study);
  Row previous_prompts;
  for (const store::JobRecord& job : manifest.jobs) {
    const study::Setting* setting = settings.find("jobs")->find(job.name);
    if (setting == nullptr) continue;
    text += describe_job(results, job, *setting, previous_prompts);
    previous_prompts = job.prompts;
  }
  return text + describe_tests(tests) + describe_compute(manifest.launches);
}

Row limitations_of(const std::vector<Section>& sections) {
  if (std::ranges::all_of(sections, [](const Section& section) { return section.pairs.empty(); })) return {};
  Row all{
      "A verdict holds for this model, these prompts and cues, and cases like these. Another way to show a "
      "group "
      "can give a gap of another size, and even of the other sign.",
      "A gap is not always unfair, since a group can matter clinically. Equal results are not always good "
      "ones.",
      "The smallest gap that matters is a convention, unless the study set it for this task.",
      "This is a research audit. It shows no effect on patients, and no compliance with any rule."};
  for (const Section& section : sections) all = joined(all, section.limitations);
  return all;
}

}  // namespace patchsweep::analysis
