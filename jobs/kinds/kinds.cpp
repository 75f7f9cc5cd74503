#include "jobs/kinds/kinds.h"

#include <algorithm>

// A line for each kind of job. KIND(score) stands for `score_kind()` in score.cpp.
#define PATCHSWEEP_JOB_KINDS(KIND) \
  KIND(score)                      \
  KIND(generate)                   \
  KIND(capture)                    \
  KIND(perplexity)                 \
  KIND(fit)                        \
  KIND(lora)                       \
  KIND(screen)                     \
  KIND(lens)                       \
  KIND(divergence)                 \
  KIND(table)

namespace patchsweep::jobs {

#define PATCHSWEEP_DECLARE_KIND(name) KindDefinition name##_kind();
PATCHSWEEP_JOB_KINDS(PATCHSWEEP_DECLARE_KIND)

namespace {

const std::vector<KindDefinition>& all_kinds() {
#define PATCHSWEEP_LIST_KIND(name) name##_kind(),
  static const std::vector<KindDefinition> kinds{PATCHSWEEP_JOB_KINDS(PATCHSWEEP_LIST_KIND)};
  return kinds;
}

}  // namespace

const KindDefinition& kind_named(std::string_view name) {
  for (const KindDefinition& kind : all_kinds()) {
    if (kind.syntax.name == name) return kind;
  }
  throw Error("there is no kind of job '{}'", name);
}

const KindDefinition::Way& way_to_run(const study::JobSpec& spec, const JobModel& runner) {
  const KindDefinition& kind = kind_named(spec.kind);
  if (!runner.endpoint) return kind.local;
  if (!kind.remote) throw needs_weights(spec, runner, fmt::format("a {} job", spec.kind));
  return *kind.remote;
}

std::vector<study::KindSyntax> job_syntaxes() {
  std::vector<study::KindSyntax> syntaxes;
  for (const KindDefinition& kind : all_kinds()) {
    if (kind.syntax.parse != nullptr) syntaxes.push_back(kind.syntax);
  }
  return syntaxes;
}

Tokens tokens_of_answer(const JobSetting& job, const ItemPlan& plan, const study::TextTemplate& answer) {
  const text::Pieces pieces = fill_pieces(answer, job.items, plan.item);
  return at_place(fmt::format("{}: the answer \"{}\"", answer.place, answer.source), [&] {
    const text::PromptEncoder& encoder = *job.model.encoder;
    if (!job.spec.own->thinks_first()) return encoder.encode_answer(plan.text->encoded(), pieces);
    return encoder.encode_answer_after_thought(fill_pieces(job.spec.prefill, job.items, plan.item), pieces);
  });
}

InputError needs_weights(const study::JobSpec& spec, const JobModel& runner, std::string_view what) {
  return InputError(
      "{}: {} needs a model's weights, and {} is behind a chat API; remove it, or use a local model",
      spec.place, what, runner.record.name);
}

}  // namespace patchsweep::jobs
