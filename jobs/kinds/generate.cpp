#include <algorithm>

#include "jobs/kinds/job_kind.h"
#include "src/io/encoding.h"

namespace patchsweep {
namespace {

class GenerateKind final : public JobKind {
 public:
  GenerateKind(const GenerateSpec& spec, const JobSetting& job) : spec_(spec), job_(job) {}

  std::string noun() const override { return "sample"; }

  Fingerprint fingerprint() const override {
    return {{fingerprint_part::samples, Hasher().add(spec_.samples).digest()},
            {fingerprint_part::sampling, sampling_identity()}};
  }

  Prepared prepare(ItemPlan& plan) const override {
    plan.rows_per_cell = spec_.samples;
    plan.prefill = job_.items.fill(job_.spec.prefill, plan.item);
    return {sampling_identity(), spec_.max_tokens - 1};
  }

  std::vector<RowGroup> group_rows(const ItemPlan& plan) const override {
    std::vector<RowGroup> groups;
    for (const Cell& cell : plan.cells) {
      RowGroup& group = groups.emplace_back(RowGroup{.steps = spec_.samples});
      if (cell.is_copy) continue;
      group.fixed = load_of_prompt(plan.own_tokens(cell));
      // A cell's greedy samples are all one row of the batch.
      Load& load = spec_.sampling.temperature == 0 ? group.fixed : group.per_step;
      load = load + Load{1, (spec_.max_tokens - 1) * job_.model.footprint.keys_per_token};
    }
    return groups;
  }

  Load capacity(const BatchBudget& budget) const override { return {budget.samples, budget.bytes}; }
  bool reads_prompts() const override { return true; }
  Load load_of_prompt(int64_t tokens) const override {
    return {0, tokens * job_.model.footprint.keys_per_token};
  }

  MemoryNeed memory_needed(std::span<const Slice> slices, const MemoryQuestion& question) const override {
    const GenerateOptions options{.sampling = spec_.sampling, .max_tokens = spec_.max_tokens};
    return memory_to_generate(std::get<GenerateRequest>(request(slices)).tasks, options, question);
  }

  Request::Work request(std::span<const Slice> slices) const override {
    GenerateRequest request{.sampling = spec_.sampling,
                            .max_tokens = spec_.max_tokens,
                            .end_tokens = job_.model.architecture.end_tokens,
                            .stop = spec_.stop};
    for (const Slice& slice : slices) {
      const ItemPlan& plan = *slice.plan;
      request.tasks.push_back({.prompt = plan.prompt,
                               .patch = plan.patch_of(slice.cell()),
                               .stream = (spec_.sampling.is_paired ? plan.cells[0] : slice.cell()).identity,
                               .first_sample = slice.first,
                               .samples = slice.count});
      request.openings.push_back({plan.prefill, plan.text->encoded().chat && plan.prefill.empty()});
    }
    return request;
  }

  Columns empty_outcomes() const override {
    return {{{"text", std::vector<std::string>()},
             {"n_tokens", std::vector<int32_t>()},
             {"finish", std::vector<std::string>()}}};
  }

  void label_row(Columns& columns, const ItemPlan&, int64_t row_in_cell) const override {
    columns.push<int32_t>("sample", row_in_cell);
  }

 private:
  // The seed is part of it, so a cell's identity is also the key of its random numbers.
  Digest sampling_identity() const {
    Hasher identity;
    spec_.add_to(identity.add("generate", job_.seed));
    return identity.digest();
  }

  const GenerateSpec& spec_;
  JobSetting job_;
};

std::string bytes_of(const Tokens& tokens, const Tokenizer& tokenizer) {
  std::string bytes;
  for (const TokenId token : tokens) bytes += tokenizer.bytes_of(token);
  return bytes;
}

size_t first_stop(const std::string& bytes, const std::vector<std::string>& stops) {
  size_t first = std::string::npos;
  for (const std::string& stop : stops) first = std::min(first, bytes.find(stop));
  return first;
}

}  // namespace

std::unique_ptr<JobKind> make_kind(const GenerateSpec& spec, const JobSetting& job) {
  return std::make_unique<GenerateKind>(spec, job);
}

Columns execute(const GenerateRequest& request, LoadedModel& model, const BatchBudget& budget) {
  const Tokenizer& tokenizer = model.tokenizer;
  GenerateOptions options{
      .sampling = request.sampling, .max_tokens = request.max_tokens, .end_tokens = request.end_tokens};
  if (!request.stop.empty()) {
    options.stops = [&](const Tokens& reply) {
      return first_stop(bytes_of(reply, tokenizer), request.stop) != std::string::npos;
    };
  }
  const std::vector<Sample> samples = model.engine.generate(request.tasks, options, budget);
  Columns outcomes;
  auto sample = samples.begin();
  for (size_t task = 0; task < request.tasks.size(); ++task) {
    const auto& [prefill, starts_turn] = request.openings[task];
    for (const auto end = sample + request.tasks[task].samples; sample != end; ++sample) {
      std::string bytes = bytes_of(sample->tokens, tokenizer);
      bytes = bytes.substr(0, first_stop(bytes, request.stop));
      if (starts_turn && tokenizer.drops_leading_space() && bytes.starts_with(' ')) bytes.erase(0, 1);
      outcomes.push("text", prefill + storable(repair_utf8(bytes)));
      outcomes.push<int32_t>("n_tokens", std::ssize(sample->tokens));
      outcomes.push("finish", finish_names.of(sample->finish));
    }
  }
  return outcomes;
}

}  // namespace patchsweep
