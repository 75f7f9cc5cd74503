#include "jobs/kinds/generate.h"

#include <algorithm>

#include "src/base/wire.h"
#include "src/io/encoding.h"

namespace patchsweep::jobs {
namespace {

void parse_generate(const study::Setting& setting, const fs::path&, study::JobSpec& job) {
  const auto generate = std::make_shared<GenerateSpec>();
  generate->max_tokens = static_cast<int>(setting.require("max_tokens", "80").integer(1, 1 << 24));
  if (const study::Setting* samples = setting.find("samples"))
    generate->samples = samples->integer(1, 100'000'000);
  generate->parse_sampling(setting);
  if (const study::Setting* stop = setting.find("stop")) {
    generate->stop = stop->texts();
    if (std::ranges::count(generate->stop, "") > 0)
      stop->fail("an empty text would stop every reply at once; remove it");
  }
  job.own = generate;
}

struct GenerateWork {
  struct Opening {
    std::string prefill;
    bool starts_turn = false;  // nothing of the reply's own text comes before its first token

    void serialize(auto& archive) { archive(prefill, starts_turn); }
  };
  std::vector<engine::GenerateTask> tasks;
  std::vector<Opening> openings;  // one for each task
  Sampling sampling;
  int max_tokens = 1;
  Tokens end_tokens;
  std::vector<std::string> stop;

  void serialize(auto& archive) { archive(tasks, openings, sampling, max_tokens, end_tokens, stop); }
};

class GenerateKind final : public SamplingKind {
 public:
  explicit GenerateKind(const JobSetting& job)
      : SamplingKind(job, "generate"), job_(job), end_tokens_(job.model.end_tokens(job.uses_chat())) {}

  Prepared prepare(ItemPlan& plan) const override {
    plan.rows_per_cell = spec.samples;
    plan.prefill = job_.items.fill(job_.spec.prefill, plan.item);
    return {sampling_identity, spec.max_tokens - 1};
  }

  std::vector<sharding::RowGroup> group_rows(const ItemPlan& plan) const override {
    return groups_of_samples(plan, spec, job_.model.footprint);
  }

  sharding::Load capacity(const BatchBudget& budget) const override { return {budget.samples, budget.bytes}; }
  sharding::Load load_per_prompt_token() const override {
    return load_of_token_before_replies(job_.model.footprint);
  }

  engine::MemoryNeed memory_needed(std::span<const Slice> slices,
                                   const engine::MemoryQuestion& question) const override {
    const engine::GenerateOptions options{.sampling = spec.sampling, .max_tokens = spec.max_tokens};
    return engine::memory_to_generate(tasks_of(slices).tasks, options, question);
  }

  void dry_run(std::span<const Slice> slices, engine::Engine& engine,
               const BatchBudget& budget) const override {
    engine.generate(tasks_of(slices).tasks, {.sampling = spec.sampling, .max_tokens = spec.max_tokens},
                    budget);
  }

  std::string work(std::span<const Slice> slices) const override { return to_wire(tasks_of(slices)); }

 private:
  GenerateWork tasks_of(std::span<const Slice> slices) const {
    GenerateWork request{.sampling = spec.sampling,
                         .max_tokens = spec.max_tokens,
                         .end_tokens = end_tokens_,
                         .stop = spec.stop};
    for (const Slice& slice : slices) {
      const ItemPlan& plan = *slice.plan;
      request.tasks.push_back(task_of_samples(slice, spec.sampling, 1));
      request.openings.push_back({plan.prefill, plan.text->encoded().chat && plan.prefill.empty()});
    }
    return request;
  }

  JobSetting job_;
  Tokens end_tokens_;
};

size_t first_stop(const std::string& bytes, const std::vector<std::string>& stops) {
  size_t first = std::string::npos;
  for (const std::string& stop : stops) first = std::min(first, bytes.find(stop));
  return first;
}

store::Columns execute_generate(std::string work, WorkerTools& tools) {
  const auto request = from_wire<GenerateWork>(std::move(work));
  LoadedModel& model = tools.model();
  const text::Tokenizer& tokenizer = model.tokenizer;
  engine::GenerateOptions options{
      .sampling = request.sampling, .max_tokens = request.max_tokens, .end_tokens = request.end_tokens};
  if (!request.stop.empty()) {
    options.stops = [&](const Tokens& reply) {
      return first_stop(reply_bytes(reply, tokenizer), request.stop) != std::string::npos;
    };
  }
  const std::vector<engine::Sample> samples = model.engine.generate(request.tasks, options, tools.budget);
  store::Columns outcomes;
  auto sample = samples.begin();
  for (size_t task = 0; task < request.tasks.size(); ++task) {
    const auto& [prefill, starts_turn] = request.openings[task];
    for (const auto end = sample + request.tasks[task].samples; sample != end; ++sample) {
      std::string bytes = reply_bytes(sample->tokens, tokenizer);
      bytes = bytes.substr(0, first_stop(bytes, request.stop));
      if (starts_turn && tokenizer.drops_leading_space() && bytes.starts_with(' ')) bytes.erase(0, 1);
      outcomes.push(field::text, prefill + store::storable(io::repair_utf8(bytes)));
      outcomes.push(field::n_tokens, std::ssize(sample->tokens));
      outcomes.push(field::finish, engine::finish_names.of(sample->finish));
    }
  }
  return outcomes;
}

}  // namespace

void GenerateSpec::parse_sampling(const study::Setting& job) {
  if (const study::Setting* temperature = job.find("temperature")) {
    sampling.temperature = temperature->number(0, 1e6);
    if (sampling.temperature > 0 && sampling.temperature < 1e-6)
      temperature->fail("this is too small to divide by; write 0 for greedy text");
  }
  if (const study::Setting* top_k = job.find("top_k"))
    sampling.top_k = static_cast<int>(top_k->integer(0, 1 << 24));
  if (const study::Setting* top_p = job.find("top_p")) {
    sampling.top_p = top_p->number(0, 1);
    if (sampling.top_p == 0) top_p->fail("0 would keep no token; write 1 to turn it off");
  }
  if (const study::Setting* paired = job.find("paired")) sampling.is_paired = paired->boolean();
}

sharding::Load load_of_token_before_replies(const arch::Footprint& footprint) {
  return {0, footprint.keys_per_token + footprint.per_record};
}

std::vector<sharding::RowGroup> groups_of_samples(const ItemPlan& plan, const GenerateSpec& spec,
                                                  const arch::Footprint& footprint) {
  std::vector<sharding::RowGroup> groups;
  for (const Cell& cell : plan.cells) {
    sharding::RowGroup& group = groups.emplace_back(
        sharding::RowGroup{.steps = spec.samples, .rows_per_step = plan.rows_per_cell / spec.samples});
    if (cell.is_copy) continue;
    group.fixed = load_of_token_before_replies(footprint) * plan.own_tokens(cell);
    // A cell's greedy samples are all one row of the batch.
    sharding::Load& load = spec.sampling.temperature == 0 ? group.fixed : group.per_step;
    load = load + sharding::Load{1, (spec.max_tokens - 1) * footprint.keys_per_token + footprint.per_state};
  }
  return groups;
}

engine::GenerateTask task_of_samples(const Slice& slice, const Sampling& sampling, int64_t rows_per_sample) {
  const ItemPlan& plan = *slice.plan;
  return {.prompt = plan.prompt,
          .patch = plan.patch_of(slice.cell()),
          .stream = (sampling.is_paired ? plan.cells[0] : slice.cell()).identity,
          .first_sample = slice.first / rows_per_sample,
          .samples = slice.count / rows_per_sample};
}

std::string reply_bytes(std::span<const TokenId> tokens, const text::Tokenizer& tokenizer) {
  std::string bytes;
  for (const TokenId token : tokens) bytes += tokenizer.bytes_of(token);
  return bytes;
}

KindDefinition generate_kind() {
  using enum store::ColumnRole;
  return {.syntax = {.name = "generate",
                     .keys = {"samples", "temperature", "top_k", "top_p", "max_tokens", "stop", "paired"},
                     .ranked_by = study::RankedBy::label,
                     .parse = parse_generate},
          .stored_id = 1,
          .local = {.columns = {{field::sample, row_label},
                                {field::text, outcome},
                                {field::n_tokens, outcome},
                                {field::finish, outcome}},
                    .make = make_kind<GenerateKind>,
                    .execute = execute_generate},
          .remote = generating_through_chat()};
}

int longest_reply(const study::Study& study) {
  int longest = 0;
  for (const study::JobSpec& job : study.jobs) longest = std::max(longest, job.own->longest_reply());
  return longest;
}

}  // namespace patchsweep::jobs
