// Runs units of a study on the simulated device without the arithmetic or the weights, as one rank of a group
// on GPUs of 80 GiB, and prints what they cost as JSON. For each job it runs the unit that needs the most
// memory, or with `all` every unit. Only then is attention counted. Usage: simulated-costs STUDY MODEL TP
// largest|all [KEY=VALUE]...

#include "jobs/estimate/memory_estimate.h"
#include "jobs/kinds/kinds.h"
#include "src/arch/random_weights.h"
#include "src/base/strings.h"
#include "src/io/json.h"
#include "src/model/device.h"
#include "tests/support/simulated_cuda/device.h"

namespace patchsweep {

namespace {

using simulated::device;

class NoWeights final : public arch::WeightStore {
 public:
  explicit NoWeights(const arch::Architecture& model) : random_(model) {}

  arch::StoredType check(const arch::StoredBlock&) const override { return arch::StoredType::bfloat16; }
  void read(const arch::StoredBlock&, char*) const override {}

  std::optional<arch::Quantization> quantization_of(const arch::StoredBlock& block) const override {
    return random_.quantization_of(block);
  }

  // It has no rows, which spares the work of packing them.
  arch::QuantizedRows read_codes(const arch::StoredBlock& block, arch::Range) const override {
    return {quantization_of(block).value().format, 0, block.all_inputs(), 1};
  }

 private:
  arch::RandomWeights random_;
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

std::vector<Span> all_units(jobs::Job& job) {
  std::vector<Span> units;
  const RowAddress end{job.items().size(), 0};
  for (RowAddress next; next < end; next = units.back().end) units.push_back(job.cut({next, end}));
  return units;
}

std::vector<Span> largest_unit(const jobs::Workload::Entry& entry, const BatchBudget& budget) {
  const jobs::JobModel& runner = entry.job->setting().runner;
  const std::vector<Span> units = jobs::units_to_measure(entry, budget);
  if (units.empty()) return {};
  return {std::ranges::max(units, {}, [&](const Span& unit) {
    const engine::MemoryNeed need = entry.job->memory_needed(entry.job->contents_of(unit),
                                                             {runner.architecture, runner.footprint, budget});
    return need.pool + need.other;
  })};
}

void run_unit(jobs::Job& job, const Span& span, jobs::LoadedModel& model, const Collective& group,
              const BatchBudget& budget) {
  const jobs::UnitContents unit = job.contents_of(span);
  if (job.spec().follows) {
    // No texts have been written, so these stand for them.
    std::vector<Tokens> texts(unit.rows());
    for (size_t i = 0; i < texts.size(); ++i)
      texts[i].assign(job.kind().most_reply_tokens() + 1, static_cast<TokenId>(i));
    model.engine.log_likelihoods(texts, budget);
    return;
  }
  jobs::ChatWave chat;
  jobs::WorkerTools tools{
      .model = [&]() -> jobs::LoadedModel& { return model; }, .budget = budget, .group = group, .chat = chat};
  jobs::kind_named(job.spec().kind).local.execute(job.request(unit).work, tools);
}

io::Json costs_of(const std::function<void()>& work) {
  const simulated::Counts before = device().counts;
  work();
  const simulated::Counts& after = device().counts;
  return {{"launches", after.launches - before.launches},
          {"blocking_copies", after.blocking_copies - before.blocking_copies},
          {"attention_pairs", after.attention_pairs - before.attention_pairs},
          {"scalar_pairs", after.scalar_pairs - before.scalar_pairs},
          {"tiles", after.tiles - before.tiles},
          {"tile_pairs", after.tile_pairs - before.tile_pairs},
          {"moved_numbers", after.moved_numbers - before.moved_numbers},
          {"captures", after.captures - before.captures},
          {"replays", after.replays - before.replays}};
}

ExitStatus count(const study::StudyOptions& options, int tp, bool runs_all) {
  model::use_threads(1);
  device().only_counts = true;
  device().counts_attention = runs_all;
  const jobs::Hardware hardware{.is_gpu = true, .memory_bytes = int64_t{80} << 30, .tp = tp};
  const study::Study study = study::read_study(options, jobs::job_syntaxes());
  const jobs::StudyModels models(study, hardware, false);
  const BatchBudget budget = jobs::budget_for(study, models.at(study.model).footprint, hardware);
  const jobs::Workload workload(study, models, budget, nullptr);

  CountingRank rank(tp);
  const jobs::JobModel* loaded = nullptr;
  std::optional<jobs::LoadedModel> model;
  io::Json found;
  for (const jobs::Workload::Entry& entry : workload.entries()) {
    if (entry.state == jobs::JobState::awaits_rows) continue;
    jobs::Job& job = *entry.job;
    if (loaded != &job.setting().runner) {
      loaded = &job.setting().runner;
      model.reset();
      found["loading"] = costs_of([&] {
        model.emplace(engine::Engine(loaded->architecture, NoWeights(loaded->architecture),
                                     model::ModelOptions{loaded->dtype, 0}, rank),
                      text::Tokenizer::load(loaded->location.files));
      });
    }
    const std::vector<Span> units = runs_all ? all_units(job) : largest_unit(entry, budget);
    const int64_t work_before = model->engine.work_done();
    io::Json& own = found["jobs"][job.spec().name];
    own = costs_of([&] {
      for (const Span& unit : units) run_unit(job, unit, *model, rank, budget);
    });
    own["units"] = units.size();
    own["tokens"] = (model->engine.work_done() - work_before) / (2 * loaded->architecture.layers);
  }
  found["peak_bytes"] = device().counts.peak_bytes;
  fmt::print("{}\n", found.dump(1));
  return ExitStatus::finished;
}

}  // namespace

}  // namespace patchsweep

int main(int count, char** arguments) {
  return static_cast<int>(patchsweep::report_errors([&] {
    const patchsweep::study::StudyOptions options{
        .file = arguments[1], .model = arguments[2], .overrides = {arguments + 5, arguments + count}};
    const auto tp = static_cast<int>(patchsweep::parse_integer(arguments[3]).value());
    return patchsweep::count(options, tp, std::string_view(arguments[4]) == "all");
  }));
}
