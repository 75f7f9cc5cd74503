#include <algorithm>
#include <limits>

#include "jobs/kinds/generate.h"
#include "src/base/random.h"
#include "src/base/wire.h"
#include "src/remote/http.h"

namespace patchsweep::jobs {
namespace {

// A generate job on a chat API. A unit is one wave of requests, so a stop or a kill wastes few paid answers.
class ChatKind final : public SamplingKind {
 public:
  explicit ChatKind(const JobSetting& job) : SamplingKind(job, "chat"), job_(job) {}

  Prepared prepare(ItemPlan& plan) const override {
    plan.rows_per_cell = spec.samples;
    const remote::ChatQuestion question = question_of(plan.item);
    return {
        Hasher()
            .add(sampling_identity, question.system.has_value(), question.system.value_or(""), question.user)
            .digest(),
        0};
  }

  std::vector<sharding::RowGroup> group_rows(const ItemPlan& plan) const override {
    return {{.steps = spec.samples, .per_step = {plan.cells[0].is_copy ? 0 : 1, 0}}};
  }

  sharding::Load capacity(const BatchBudget&) const override { return {job_.model.endpoint->concurrency, 0}; }
  engine::MemoryNeed memory_needed(std::span<const Slice>, const engine::MemoryQuestion&) const override {
    return {};
  }

  std::string work(std::span<const Slice> slices) const override {
    ChatRequest request{
        .settings = {.endpoint = *job_.model.endpoint,
                     .model = job_.model.record.name,
                     .sampling = spec.sampling,
                     .max_tokens = spec.max_tokens,
                     .stop = spec.stop,
                     .is_private = std::ranges::any_of(job_.items.axes(), &study::Axis::is_table)}};
    for (const Slice& slice : slices) {
      remote::ChatQuestion question = question_of(slice.plan->item);
      // Seeds follow one another, so no two samples of a cell share one.
      constexpr int32_t seeds = std::numeric_limits<int32_t>::max();
      const auto first_seed = static_cast<int64_t>(uniform(slice.cell().identity, 0, 0) * seeds);
      for (int64_t sample = slice.first; sample < slice.first + slice.count; ++sample) {
        question.seed = static_cast<int32_t>((first_seed + sample) % seeds);
        request.questions.push_back(question);
      }
    }
    return to_wire(request);
  }

 private:
  remote::ChatQuestion question_of(int64_t item) const {
    remote::ChatQuestion question{.user =
                                      job_.items.fill(job_.spec.prompts[job_.items.prompt_of(item)], item)};
    if (job_.spec.system) question.system = job_.items.fill(*job_.spec.system, item);
    return question;
  }

  JobSetting job_;
};

void check_shareable(const JobSetting& job) {
  const std::string& url = job.model.endpoint->url;
  if (remote::examine_url(url).is_loopback) return;
  for (const study::Axis& axis : job.items.axes()) {
    if (!axis.is_table || axis.is_shareable) continue;
    throw InputError(
        "{}: this table's values would be sent to {}. If you may share them, add shareable = true to the "
        "table. PhysioNet forbids this for credentialed data, unless you have verified no retention, no "
        "training and no human review",
        axis.place, url);
  }
}

std::unique_ptr<JobKind> make_chat_kind(const JobSetting& job) {
  const study::JobSpec& spec = job.spec;
  if (!spec.patches.empty()) throw needs_weights(spec, job.runner, "a patch");
  if (spec.own_as<GenerateSpec>().sampling.is_paired) throw needs_weights(spec, job.runner, "paired = true");
  if (!spec.prefill.source.empty()) throw needs_weights(spec, job.runner, "a prefill");
  if (!spec.chat.value_or(true)) throw needs_weights(spec, job.runner, "chat = false");
  check_shareable(job);
  return std::make_unique<ChatKind>(job);
}

store::Columns execute_chat(std::string work, WorkerTools& tools) {
  if (tools.group.rank() != 0) return {};
  return tools.chat.ask(from_wire<ChatRequest>(std::move(work)), tools.group);
}

}  // namespace

KindDefinition::Way generating_through_chat() {
  using enum store::ColumnRole;
  return {.columns = {{field::sample, row_label},
                      {field::text, outcome},
                      {field::n_tokens, outcome},
                      {field::finish, outcome},
                      {field::prompt_tokens, outcome},
                      {field::served_by, outcome},
                      {field::fingerprint, outcome}},
          .make = make_chat_kind,
          .execute = execute_chat};
}

}  // namespace patchsweep::jobs
