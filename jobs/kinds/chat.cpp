#include <algorithm>
#include <limits>

#include "jobs/kinds/job_kind.h"
#include "src/base/random.h"
#include "src/remote/http.h"

namespace patchsweep {
namespace {

// A generate job on a chat API. A unit is one wave of requests, so a stop or a kill wastes few paid answers.
class ChatKind final : public JobKind {
 public:
  ChatKind(const GenerateSpec& spec, const JobSetting& job) : spec_(spec), job_(job) {}

  std::string noun() const override { return "sample"; }

  Fingerprint fingerprint() const override {
    return {{fingerprint_part::samples, Hasher().add(spec_.samples).digest()},
            {fingerprint_part::sampling, sampling_identity()}};
  }

  Prepared prepare(ItemPlan& plan) const override {
    plan.rows_per_cell = spec_.samples;
    const ChatQuestion question = question_of(plan.item);
    return {Hasher()
                .add(sampling_identity(), question.system.has_value(), question.system.value_or(""),
                     question.user)
                .digest(),
            0};
  }

  std::vector<RowGroup> group_rows(const ItemPlan& plan) const override {
    return {{.steps = spec_.samples, .per_step = {plan.cells[0].is_copy ? 0 : 1, 0}}};
  }

  Load capacity(const BatchBudget&) const override { return {job_.model.endpoint->concurrency, 0}; }
  MemoryNeed memory_needed(std::span<const Slice>, const MemoryQuestion&) const override { return {}; }

  Request::Work request(std::span<const Slice> slices) const override {
    ChatRequest request{.settings = {.endpoint = *job_.model.endpoint,
                                     .model = job_.model.record.name,
                                     .sampling = spec_.sampling,
                                     .max_tokens = spec_.max_tokens,
                                     .stop = spec_.stop,
                                     .is_private = std::ranges::any_of(job_.items.axes(), &Axis::is_table)}};
    for (const Slice& slice : slices) {
      ChatQuestion question = question_of(slice.plan->item);
      // Seeds follow one another, so no two samples of a cell share one.
      constexpr int32_t seeds = std::numeric_limits<int32_t>::max();
      const auto first_seed = static_cast<int64_t>(uniform(slice.cell().identity, 0, 0) * seeds);
      for (int64_t sample = slice.first; sample < slice.first + slice.count; ++sample) {
        question.seed = static_cast<int32_t>((first_seed + sample) % seeds);
        request.questions.push_back(question);
      }
    }
    return request;
  }

  Columns empty_outcomes() const override {
    const std::vector<std::string> texts;
    const std::vector<int32_t> counts;
    return {{{"text", texts},
             {"n_tokens", counts},
             {"finish", texts},
             {"prompt_tokens", counts},
             {"served_by", texts},
             {"fingerprint", texts}}};
  }

  void label_row(Columns& columns, const ItemPlan&, int64_t row_in_cell) const override {
    columns.push<int32_t>("sample", row_in_cell);
  }

 private:
  ChatQuestion question_of(int64_t item) const {
    ChatQuestion question{.user = job_.items.fill(job_.spec.prompts[job_.items.prompt_of(item)], item)};
    if (job_.spec.system) question.system = job_.items.fill(*job_.spec.system, item);
    return question;
  }

  Digest sampling_identity() const {
    Hasher identity;
    spec_.add_to(identity.add("chat", job_.seed));
    return identity.digest();
  }

  const GenerateSpec& spec_;
  JobSetting job_;
};

void check_shareable(const JobSetting& job) {
  const std::string& url = job.model.endpoint->url;
  if (examine_url(url).is_loopback) return;
  for (const Axis& axis : job.items.axes()) {
    if (!axis.is_table || axis.is_shareable) continue;
    throw InputError(
        "{}: this table's values would be sent to {}. If you may share them, add shareable = true to the "
        "table. PhysioNet "
        "forbids this for credentialed data, unless you have verified no retention, no training and no human "
        "review",
        axis.place, url);
  }
}

}  // namespace

std::unique_ptr<JobKind> make_chat_kind(const JobSetting& job) {
  const JobSpec& spec = job.spec;
  const auto refuse = [&](std::string_view what) {
    throw InputError(
        "{}: {} needs a model's weights, and {} is behind a chat API; remove it, or use a local model",
        spec.place, what, job.runner.record.name);
  };
  if (spec.kind_name() != JobKindName::generate)
    refuse(fmt::format("a {} job", job_kinds.of(spec.kind_name())));
  if (!spec.patches.empty()) refuse("a patch");
  if (std::get<GenerateSpec>(spec.kind).sampling.is_paired) refuse("paired = true");
  if (!spec.prefill.source.empty()) refuse("a prefill");
  if (!spec.chat.value_or(true)) refuse("chat = false");
  check_shareable(job);
  return std::make_unique<ChatKind>(std::get<GenerateSpec>(spec.kind), job);
}

}  // namespace patchsweep
