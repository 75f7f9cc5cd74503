// Runs units of a study on the simulated device without the arithmetic or the weights, as one rank of a group
// on GPUs of 80 GiB, and prints what they cost as JSON. For each job it runs the unit that needs the most
// memory, or with `all` every unit. Only then is attention counted. Usage: simulated-costs STUDY MODEL TP
// largest|all [KEY=VALUE]...

#include "jobs/plan/memory_estimate.h"
#include "src/base/strings.h"
#include "src/io/json.h"
#include "src/model/device.h"
#include "tests/support/simulated_cuda/device.h"

namespace patchsweep {

namespace {

using simulated::device;

class NoWeights final : public WeightStore {
 public:
  StoredType check(const StoredBlock&) const override { return StoredType::bfloat16; }
  void read(const StoredBlock&, char*) const override {}
};

// A sum is a launch like any other.
class CountingRank final : public Collective {
 public:
  explicit CountingRank(int size) : size_(size) {}

  int rank() const override { return 0; }
  int size() const override { return size_; }
  void sum(float*, int64_t, DeviceStream) override {
    if (size_ > 1) simulated::enqueue([] {});
  }

 private:
  int size_;
};

std::vector<Span> all_units(Job& job) {
  std::vector<Span> units;
  const RowAddress end{job.items().size(), 0};
  for (RowAddress next; next < end; next = units.back().end) units.push_back(job.cut({next, end}));
  return units;
}

std::vector<Span> largest_unit(const Workload::Entry& entry, const BatchBudget& budget) {
  const JobModel& runner = entry.job->setting().runner;
  const std::vector<Span> units = telling_units(entry, budget);
  return {std::ranges::max(units, {}, [&](const Span& unit) {
    const MemoryNeed need = entry.job->memory_needed(entry.job->contents_of(unit),
                                                     {runner.architecture, runner.footprint, budget});
    return need.pool + need.other;
  })};
}

void run_unit(Job& job, const Span& span, Engine& engine, const BatchBudget& budget) {
  const UnitContents unit = job.contents_of(span);
  if (const auto* perplexity = std::get_if<PerplexitySpec>(&job.spec().kind)) {
    // No texts have been written, so these stand for them.
    std::vector<Tokens> texts(unit.rows());
    for (size_t i = 0; i < texts.size(); ++i)
      texts[i].assign(perplexity->generated.max_tokens + 1, static_cast<TokenId>(i));
    engine.log_likelihoods(texts, budget);
    return;
  }
  const Request::Work work = job.request(unit).work;
  if (const auto* score = std::get_if<ScoreRequest>(&work)) engine.score(score->tasks, budget);
  if (const auto* capture = std::get_if<CaptureRequest>(&work)) engine.capture(capture->tasks, budget);
  if (const auto* generate = std::get_if<GenerateRequest>(&work))
    engine.generate(generate->tasks, {.sampling = generate->sampling, .max_tokens = generate->max_tokens},
                    budget);
}

Json costs_of(const std::function<void()>& work) {
  const simulated::Counts before = device().counts;
  work();
  const simulated::Counts& after = device().counts;
  return {{"launches", after.launches - before.launches},
          {"blocking_copies", after.blocking_copies - before.blocking_copies},
          {"attention_pairs", after.attention_pairs - before.attention_pairs},
          {"captures", after.captures - before.captures},
          {"replays", after.replays - before.replays}};
}

ExitStatus count(const StudyOptions& options, int tp, bool runs_all) {
  use_threads(1);
  device().only_counts = true;
  device().counts_attention = runs_all;
  const Hardware hardware{.is_gpu = true, .memory_bytes = int64_t{80} << 30, .tp = tp};
  const Study study = read_study(options);
  const StudyModels models(study, hardware, false);
  const BatchBudget budget =
      with_overrides(choose_budget(models.at(study.model).footprint, hardware), study.batch);
  const Workload workload(study, models, budget, nullptr);

  CountingRank rank(tp);
  const JobModel* loaded = nullptr;
  std::optional<Engine> engine;
  Json found;
  for (const Workload::Entry& entry : workload.entries()) {
    if (entry.awaits_rows) continue;
    Job& job = *entry.job;
    if (loaded != &job.setting().runner) {
      loaded = &job.setting().runner;
      engine.reset();
      found["loading"] = costs_of(
          [&] { engine.emplace(loaded->architecture, NoWeights(), ModelOptions{loaded->dtype, 0}, rank); });
    }
    const std::vector<Span> units = runs_all ? all_units(job) : largest_unit(entry, budget);
    const int64_t work_before = engine->work_done();
    Json& own = found["jobs"][job.spec().name];
    own = costs_of([&] {
      for (const Span& unit : units) run_unit(job, unit, *engine, budget);
    });
    own["units"] = units.size();
    own["tokens"] = (engine->work_done() - work_before) / (2 * loaded->architecture.layers);
  }
  found["peak_bytes"] = device().counts.peak_bytes;
  fmt::print("{}\n", found.dump(1));
  return ExitStatus::finished;
}

}  // namespace

}  // namespace patchsweep

int main(int count, char** arguments) {
  return static_cast<int>(patchsweep::report_errors([&] {
    const patchsweep::StudyOptions options{
        .file = arguments[1], .model = arguments[2], .overrides = {arguments + 5, arguments + count}};
    const auto tp = static_cast<int>(patchsweep::parse_integer(arguments[3]).value());
    return patchsweep::count(options, tp, std::string_view(arguments[4]) == "all");
  }));
}
