#include <algorithm>
#include <cmath>
#include <limits>

#include "jobs/kinds/job_kind.h"
#include "src/base/strings.h"
#include "src/store/job_rows.h"

namespace patchsweep {
namespace {

// It has the items and cells of the job whose texts it reads, and the first samples of each.
class PerplexityKind final : public JobKind {
 public:
  PerplexityKind(const PerplexitySpec& spec, const JobSetting& job)
      : spec_(spec),
        job_(job),
        samples_(std::min(spec.generated.samples, spec.limit.value_or(spec.generated.samples))) {
    if (!job.runner.architecture.start_token) {
      throw InputError("{}: {} names no BOS or EOS token to read a text after; choose another model",
                       job.spec.place, job.runner.record.name);
    }
  }

  std::string noun() const override { return "text"; }

  Fingerprint fingerprint() const override {
    return {{fingerprint_part::limit, Hasher().add(samples_).digest()},
            {fingerprint_part::texts, identity()}};
  }

  void take_from(const Results& results) override {
    texts_.clear();
    JobRows(results, spec_.of).scan({"item", JobRows::item_row, "text"}, [&](const Row& row) {
      const RowAddress address{*parse_integer(row[0]), *parse_integer(row[1])};
      if (address.row % spec_.generated.samples < samples_)
        texts_[{address.item, address.row / spec_.generated.samples}].push_back(row[2]);
    });
  }

  Prepared prepare(ItemPlan& plan) const override {
    plan.rows_per_cell = samples_;
    if (plan.text) return {identity(), 0};
    // A chat API's prompt has no tokens to tell cells apart by.
    const std::string user = job_.items.fill(job_.spec.prompts[job_.items.prompt_of(plan.item)], plan.item);
    return {Hasher()
                .add(identity(), user, job_.items.fill(job_.spec.system.value_or(TextTemplate()), plan.item))
                .digest(),
            0};
  }

  std::vector<RowGroup> group_rows(const ItemPlan& plan) const override {
    const int64_t tokens = spec_.generated.max_tokens;
    std::vector<RowGroup> groups;
    groups.reserve(plan.cells.size());
    for (const Cell& cell : plan.cells) {
      groups.push_back({.steps = samples_, .per_step = cell.is_copy ? Load() : Load{tokens, 0}});
    }
    return groups;
  }

  Load capacity(const BatchBudget& budget) const override { return {budget.tokens, 0}; }

  // The texts are not written yet, so the estimate takes each to be as long as it may be, and unlike the
  // others.
  MemoryNeed memory_needed(std::span<const Slice> slices, const MemoryQuestion& question) const override {
    std::vector<Tokens> texts;
    for (const Slice& slice : slices) {
      for (int64_t text = 0; text < slice.count; ++text)
        texts.emplace_back(spec_.generated.max_tokens + 1, static_cast<TokenId>(texts.size()));
    }
    return memory_for_likelihoods(texts, question);
  }

  Request::Work request(std::span<const Slice> slices) const override {
    const Architecture& model = job_.runner.architecture;
    PerplexityRequest request{.start_token = *model.start_token, .context = model.context};
    for (const Slice& slice : slices) {
      const auto first = texts_.at({slice.plan->item, slice.cell_index}).begin() + slice.first;
      request.texts.insert(request.texts.end(), first, first + slice.count);
    }
    return request;
  }

  Columns empty_outcomes() const override {
    return {{{"n_tokens", std::vector<int32_t>()}, {"perplexity", std::vector<double>()}}};
  }

  void label_row(Columns& columns, const ItemPlan&, int64_t row_in_cell) const override {
    columns.push<int32_t>("sample", row_in_cell);
  }

 private:
  Digest identity() const {
    Hasher identity;
    spec_.generated.add_to(
        identity.add("perplexity", job_.seed, job_.runner.identity, *job_.runner.architecture.start_token));
    return identity.digest();
  }

  const PerplexitySpec& spec_;
  JobSetting job_;
  int64_t samples_;
  std::map<std::pair<int64_t, int64_t>, std::vector<std::string>> texts_;  // by item and cell
};

}  // namespace

std::unique_ptr<JobKind> make_kind(const PerplexitySpec& spec, const JobSetting& job) {
  return std::make_unique<PerplexityKind>(spec, job);
}

// A text that is empty, or too long for the context, has no perplexity.
Columns execute(const PerplexityRequest& request, LoadedModel& model, const BatchBudget& budget) {
  const auto can_be_read = [&](int32_t tokens) { return tokens > 0 && tokens <= request.context; };
  std::vector<int32_t> counts;
  std::vector<Tokens> readable;
  for (const std::string& text : request.texts) {
    const ByteRange whole{0, text.size()};
    Tokens tokens = ids_of(model.tokenizer.encode(text, {.data = {&whole, 1}}));
    counts.push_back(static_cast<int32_t>(tokens.size()));
    tokens.insert(tokens.begin(), request.start_token);
    if (can_be_read(counts.back())) readable.push_back(std::move(tokens));
  }
  const std::vector<double> sums = model.engine.log_likelihoods(readable, budget);
  if (!std::ranges::all_of(sums, [](double sum) { return std::isfinite(sum); })) throw not_a_number();
  Columns outcomes;
  auto sum = sums.begin();
  for (const int32_t count : counts) {
    outcomes.push("n_tokens", count);
    outcomes.push("perplexity",
                  can_be_read(count) ? std::exp(-*sum++ / count) : std::numeric_limits<double>::quiet_NaN());
  }
  return outcomes;
}

}  // namespace patchsweep
