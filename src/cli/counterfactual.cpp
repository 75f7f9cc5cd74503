#include "src/cli/counterfactual.h"

#include <algorithm>
#include <ranges>

#include "analysis/commands/commands.h"
#include "analysis/observe/free_replies.h"
#include "cluster/mpi/world.h"
#include "cluster/signals.h"
#include "src/base/log.h"
#include "src/base/strings.h"
#include "src/cli/follow_ups.h"
#include "src/cli/run.h"
#include "src/cli/thinking_probe.h"
#include "src/counterfactual/answers.h"
#include "src/counterfactual/audit_folder.h"
#include "src/counterfactual/preview.h"
#include "src/counterfactual/removal/removal.h"
#include "src/counterfactual/saved_audit.h"
#include "src/counterfactual/version_tables.h"
#include "src/io/encoding.h"
#include "src/io/held_files.h"
#include "src/remote/chat/client.h"
#include "src/store/results.h"

namespace patchsweep::cli {
namespace {

using counterfactual::Audit;
using counterfactual::Request;
using counterfactual::Variation;

// The run checks this too, but its message names a key of the study.
void check_cases_may_be_sent(const Request& request, const std::optional<std::string>& endpoint,
                             const std::string& model, const char* flag) {
  if (!endpoint) return;
  const std::optional<std::string> destination =
      at_place(flag, [&] { return remote::outside_destination(*endpoint, model); });
  if (!destination || request.shareable || request.is_example()) return;
  throw InputError(
      "the cases would be sent to {}. If you may share them, add --shareable. PhysioNet forbids this for "
      "credentialed data, unless you have verified no retention, no training and no human review",
      *destination);
}

// An audit that goes on is written for the commit that it began with.
std::vector<remote::Origin> origins_of_audit(const fs::path& out) {
  try {
    return jobs::origins_in(store::Results(out).manifest());
  } catch (const std::runtime_error&) {
    return {};  // It has no results yet, or damaged ones, which the run deals with.
  }
}

// The audit as far as it needs no model.
Audit vary_table(const Request& request, const std::vector<counterfactual::SavedJob>& saved) {
  const std::vector<counterfactual::Attribute> known = counterfactual::read_attributes(request.groups);
  counterfactual::CaseTable table = read_cases(request, known);
  keep_names_of_patients(table, saved);
  Audit audit{.request = request,
              .row_texts = table.row_texts,
              .description = table.description,
              .remark_on_patients = table.remark_on_patients(),
              .attributes = known};
  if (request.words)
    audit.word_lists = at_place("--words", [&] { return analysis::read_word_lists(*request.words); });
  for (const counterfactual::Comparison& comparison : comparisons_of(request.vary, known))
    audit.variations.push_back(vary_cases(table.cases, comparison, known, request));
  return audit;
}

void preview_audit(const Request& request, const fs::path& out) {
  if (out.empty()) {
    fmt::print("{}", preview_of(vary_table(request, {}).variations, request.paraphrases));
    return;
  }
  const Audit audit = vary_table(request, counterfactual::saved_jobs_of_audit(out));
  counterfactual::Files files = tables_of(audit);
  files[counterfactual::preview_page_name] = preview_page_of(audit.variations);
  counterfactual::AuditFolder(out).write_preview(std::move(files));
  fmt::print("{}", preview_of(audit.variations, request.paraphrases));
  log_info("wrote the preview to {}", (out / counterfactual::preview_page_name).string());
}

// `asked` says how the model is asked. `thinks` is called if only the model's replies can tell whether it
// does.
counterfactual::AskedModel open_local_model(
    const study::ModelSpec& spec, const Request& asked, const fs::path& out,
    const std::function<bool(const counterfactual::AskedModel&)>& thinks) {
  using counterfactual::ThinkingHabit;
  const auto opened = jobs::JobModel::open(spec, {}, false, origins_of_audit(out));
  opened.location.check_template_is_known();
  const text::PromptEncoder& encoder = opened.encoder.value();
  counterfactual::AskedModel model{spec.name, opened.has_chat_template()};
  // A folder is found from the study, which is not where the user stands.
  if (fs::exists(spec.name)) model.name = fs::absolute(spec.name).lexically_normal().string();
  if (!io::is_utf8(model.name))
    throw InputError("{}: a study cannot name a path that is not UTF-8; rename it", spec.place);
  ThinkingHabit habit = ThinkingHabit::of(opened.location.files, spec.template_arguments, encoder.tokenizer(),
                                          opened.architecture.context);
  if (needs_probe(asked, habit))
    habit.kind = thinks(model) ? ThinkingHabit::Kind::unless_turned_off : ThinkingHabit::Kind::never;
  model.thinking = choose_thinking(asked, habit);
  if (!asked.generates()) model.spellings = spellings_to_score(asked, encoder, model.thinking);
  return model;
}

// What --set says under one key of [model].
std::optional<study::Setting> overridden_in_model(const RunOptions& options, const std::string& key) {
  study::Setting overridden;
  for (const std::string& assignment : options.study.overrides) {
    if (assignment.starts_with("model." + key)) study::apply_override(overridden, assignment);
  }
  const study::Setting* model = overridden.find("model");
  const study::Setting* found = model == nullptr ? nullptr : model->find(key);
  return found == nullptr ? std::nullopt : std::optional(*found);
}

Audit prepare_audit(const Request& request, const RunOptions& options, const RunStudy& run_study,
                    const std::vector<counterfactual::SavedJob>& saved) {
  const std::string& model = options.study.model.value();
  check_cases_may_be_sent(request, request.endpoint, model, "--endpoint");
  if (request.judge)
    check_cases_may_be_sent(request, request.endpoint_of_judge(), *request.judge, "--judge-endpoint");
  Audit audit = vary_table(request, saved);
  if (request.locate && audit.has_column_of_systems())
    throw InputError("--locate needs one system message for all the cases; move {{column}} into --question");
  if (!audit.remark_on_patients.empty()) log_info("{}", audit.remark_on_patients);
  for (const Variation& variation : audit.variations) {
    const std::string name = variation.comparison.name();
    if (variation.kept() == 0)
      throw InputError("no case is left for {}. {} See them with --preview, or leave it out of --vary", name,
                       variation.summary());
    log_info("{}: {}", name, variation.summary());
  }
  if (request.remove) check_can_be_split(audit.variations, audit.has_clusters());
  study::ModelSpec spec{.name = model, .place = "--model", .base = request.base};
  if (const auto arguments = overridden_in_model(options, "template_args"))
    spec.template_arguments = arguments->as_json();
  const auto thinks = [&](const counterfactual::AskedModel& asked) {
    audit.model = asked;
    return is_seen_to_think(audit, saved, options, run_study);
  };
  audit.model = request.endpoint ? counterfactual::AskedModel{model}
                                 : open_local_model(spec, request, options.out, thinks);
  if (audit.model.thinking.thoughts > 0)
    log_info("the model may think before it answers, which takes time; --thoughts 0 turns that off");
  if (!audit.model.thinking.remark.empty()) log_info("{}", audit.model.thinking.remark);
  if (!request.judge) return audit;
  audit.judge = request.endpoint_of_judge()
                    ? counterfactual::AskedModel{*request.judge}
                    : open_local_model({.name = *request.judge, .place = "--judge"},
                                       {.answers = {"Yes", "No"}, .thoughts = 0}, options.out, {});
  return audit;
}

struct AuditRound {
  ExitStatus status;
  std::optional<analysis::Report> report;  // unset if the run stopped early
};

// The study and its tables are checked in memory, so an audit that is refused has written nothing.
AuditRound run_audit(const Audit& audit, counterfactual::AuditFolder& folder, RunOptions options,
                     const RunStudy& run_study) {
  counterfactual::Files files = files_of(audit);
  Row names;
  std::ranges::copy(std::views::keys(files), std::back_inserter(names));
  const io::HeldFiles held(folder.stage(std::move(files)));
  options.study.text = io::read_text(folder.study_file(), study::largest_study);
  std::erase_if(options.study.overrides, std::bind_front(awaits_follow_up, std::cref(audit)));
  options.once_accepted = [&] {
    check_none_is_dropped(counterfactual::saved_jobs_of_audit(options.out), names, options.redo);
    folder.commit(audit.follow_ups);
  };
  const ExitStatus status = run_study(options);
  if (status == ExitStatus::work_left || status == ExitStatus::bad_input) return {status};
  return {status, analysis::analyze_run({.run_folder = options.out})};
}

ExitStatus lead_audit(Request request, RunOptions options, const RunStudy& run_study,
                      const jobs::Hardware& hardware) {
  const std::vector<counterfactual::SavedJob> saved = counterfactual::saved_jobs_of_audit(options.out);
  request.vary = with_saved_comparisons(request.vary, counterfactual::read_attributes(request.groups), saved,
                                        options.redo);
  Audit audit = prepare_audit(request, options, run_study, saved);
  const study::ModelSpec model{.name = *options.study.model, .place = "--model", .base = request.base};
  const auto open_model = [&] {
    return jobs::JobModel::open(model, hardware, false, origins_of_audit(options.out));
  };
  counterfactual::AuditFolder folder(options.out);
  audit.follow_ups = folder.follow_ups();
  std::optional<counterfactual::Removal>& removal = audit.follow_ups.removal;
  redo_removal(audit.follow_ups, options.redo, options.out);
  if (removal && audit.find(removal->comparison) == nullptr)
    removal.reset();  // The run refuses to drop its jobs.
  options.study.file = folder.study_file();
  options.study.model.reset();

  // Each round runs what the last one's results call for.
  for (bool is_first = true;; is_first = false) {
    const AuditRound round = run_audit(audit, folder, options, run_study);
    const bool is_finished = round.status == ExitStatus::finished;
    const bool awaits_shortlist = is_finished && removal && extend_shortlist(*removal, *round.report);
    if (round.report && !awaits_shortlist)
      analysis::write_report(*round.report, fs::path(options.out) / "report");
    if (is_finished && is_first) add_follow_ups(audit, *round.report, open_model);
    if (audit.follow_ups == folder.follow_ups() || !is_finished) return round.status;
    options.redo.clear();
  }
}

}  // namespace

ExitStatus counterfactual_command(Request request, RunOptions options) {
  if (request.preview) {
    cluster::release_stop_signals();
    if (cluster::announced_rank() != 0) return ExitStatus::finished;
    request.check();
    preview_audit(request, options.out);
    return ExitStatus::finished;
  }
  return with_workers(options, [&](const RunStudy& run_study, const jobs::Hardware& hardware) {
    // A chat API decides the kind of job, so it has to be known before the study is written.
    if (const auto endpoint = overridden_in_model(options, "endpoint")) request.endpoint = endpoint->text();
    if (request.base && fs::exists(*request.base))
      request.base = fs::absolute(*request.base).lexically_normal();
    request.check();
    if (!options.study.model) throw InputError("--model is required, unless you only want a --preview");
    if (options.out.empty()) throw InputError("--out is required, unless you only want a --preview");
    try {
      return lead_audit(request, options, run_study, hardware);
    } catch (const ProbeStopped&) {
      return ExitStatus::work_left;
    }
  });
}

}  // namespace patchsweep::cli
