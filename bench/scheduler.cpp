// The real master, planner, scheduler and store, serving simulated workers.
// Usage: scheduler-bench [WORKERS [CELLS [TOKENS_PER_UNIT]]]

#include <sys/resource.h>
#include <unistd.h>

#include <utility>

#include "cluster/master.h"
#include "jobs/kinds/kinds.h"
#include "jobs/run/study_coordinator.h"
#include "src/base/random.h"
#include "src/base/strings.h"
#include "src/base/wire.h"

namespace patchsweep {
namespace {

// Each unit takes from 0.5 to 1.5 seconds of real time. Reading it and making up its result is on the
// master's time.
class SimulatedWorkers final : public cluster::Transport {
 public:
  void send(int rank, cluster::Message message) override {
    if (message.kind != cluster::Message::Kind::work) return;
    const auto request = from_wire<jobs::Request>(std::move(message.body));
    const size_t rows = request.rows;

    const double seconds = 0.5 + uniform({}, units++, 0);
    const store::Columns outcomes{
        {{"logprob", std::vector(rows, -seconds)}, {"rewrite_score", std::vector(rows, seconds)}}};
    due_.emplace(seconds_since(start_) + seconds,
                 cluster::Envelope{rank, {cluster::Message::Kind::result, to_wire(outcomes)}});
    busy_seconds += seconds;
  }

  std::optional<cluster::Envelope> poll() override {
    if (due_.empty() || due_.begin()->first > seconds_since(start_)) return std::nullopt;
    return std::move(due_.extract(due_.begin()).mapped());
  }

  int64_t units = 0;
  double busy_seconds = 0;

 private:
  Clock::time_point start_ = Clock::now();
  std::multimap<double, cluster::Envelope> due_;
};

study::Study grid_study(int64_t cells, const fs::path& file) {
  constexpr int64_t cells_per_item = 30 * 43;
  std::string visits;
  for (int64_t item = 0; item * cells_per_item < cells; ++item) visits += fmt::format("\"{:06}\",", item);
  io::real_disk().replace(file, R"(
    model.name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    [jobs.grid]
    kind = "score"
    prompt = "Describe the patient of visit {visit}."
    answers = [" Male", " Female"]
    patch = { source = { prompt = "The patient is Male.", token = "Male" }, site = "mlp", layers = "all", tokens = "all" }
    vars.visit = [)" + visits + "]");
  return study::read_study({.file = file}, jobs::job_syntaxes());
}

void run_bench(const fs::path& folder, int workers, int64_t cells, int64_t tokens_per_unit) {
  const study::Study study = grid_study(cells, folder / "grid.toml");
  const jobs::StudyModels models(study, {}, false);
  Clock::time_point start = Clock::now();
  const auto lap = [&] { return seconds_since(std::exchange(start, Clock::now())); };
  jobs::Workload workload(study, models, {.samples = 1, .tokens = tokens_per_unit, .bytes = int64_t{1} << 30},
                          nullptr);
  const double checking = lap();

  store::RunStore store(folder);
  jobs::StudyCoordinator coordinator(workload, store, nullptr, {}, false);
  SimulatedWorkers simulated;
  cluster::Master(simulated, sharding::form_groups(std::vector<sharding::RankInfo>(workers), 1), {})
      .run(coordinator);
  const double working = lap();
  coordinator.finish();
  const double merging = lap();

  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  const int64_t saved = store::Results(folder).saved_rows("grid") / 2;
  fmt::print("{} saved, in {} and {}\n", format_count(saved, "cell"), format_count(simulated.units, "unit"),
             format_bytes(static_cast<int64_t>(fs::file_size(store::merged_file_of(folder)))));
  fmt::print("{} were {:.1f}% busy from the first unit to the last, over {:.0f} s\n",
             format_count(workers, "worker"), 100 * simulated.busy_seconds / (workers * working), working);
  fmt::print("before that, checks took {:.0f} s; after it, merging took {:.0f} s\n", checking, merging);
  fmt::print("the master's peak memory was {}\n", format_bytes(usage.ru_maxrss * 1024));
}

ExitStatus run_bench(int workers, int64_t cells, int64_t tokens_per_unit) {
  const fs::path folder = fs::temp_directory_path() / fmt::format("patchsweep-bench-{}", ::getpid());
  fs::create_directories(folder);
  run_bench(folder, workers, cells, tokens_per_unit);
  fs::remove_all(folder);
  return ExitStatus::finished;
}

}  // namespace
}  // namespace patchsweep

int main(int count, char** arguments) {
  return static_cast<int>(patchsweep::report_errors([&] {
    const auto number = [&](int index, int64_t fallback) {
      return index < count ? patchsweep::parse_integer(arguments[index]).value() : fallback;
    };
    return patchsweep::run_bench(static_cast<int>(number(1, 1024)), number(2, 10'000'000), number(3, 4096));
  }));
}
