// Fills a run folder through the real planner and store, with made-up outcomes in place of a model's.
// Usage: size-bench STUDY FOLDER UNITS. It stops after so many units; with 0 it goes on to the end and
// merges.

#include "jobs/kinds/kinds.h"
#include "jobs/run/study_coordinator.h"
#include "src/base/random.h"
#include "src/base/strings.h"
#include "src/base/wire.h"

namespace patchsweep {
namespace {

class MadeUp {
 public:
  explicit MadeUp(int64_t width) : width_(width) {}

  store::Columns operator()(const jobs::Request& request) {
    store::Columns outcomes =
        store::JobShape{jobs::kind_named(request.kind).local.columns}.empty_outcomes(width_);
    for (store::Column& column : outcomes.all) {
      column.resize(request.rows);
      std::visit([&](auto& values) { fill(column.name, values); }, column.values);
    }
    return outcomes;
  }

 private:
  void fill(const std::string& name, std::vector<std::string>& texts) {
    for (std::string& text : texts) {
      text = name == store::field::finish.name
                 ? "length"
                 : fmt::format("Gender: {}.", number() < 0.5 ? "Male" : "Female");
      while (name == store::field::text.name && text.size() < 320)
        text += fmt::format(" The pulse was {:.0f} on the next day.", 50 + 70 * number());
    }
  }

  void fill(const std::string& name, std::vector<double>& numbers) {
    for (double& value : numbers) value = name == store::field::logprob.name ? -number() : number();
  }

  void fill(const std::string&, store::Vectors& vectors) {
    std::ranges::fill(vectors.values, static_cast<float>(number()));
  }
  static void fill(const std::string&, auto& counts) { std::ranges::fill(counts, 80); }

  double number() { return uniform({}, drawn_++, 0); }

  int64_t width_;
  int64_t drawn_ = 0;
};

ExitStatus fill(const std::string& file, const fs::path& folder, int64_t units) {
  const study::Study study = study::read_study({.file = file}, jobs::job_syntaxes());
  const jobs::StudyModels models(study, {}, true);
  store::RunStore store(folder);
  std::optional<store::Results> saved = store.read();
  jobs::Workload workload(study, models, {.samples = 256, .tokens = 16384, .bytes = int64_t{8} << 30},
                          saved ? &*saved : nullptr);
  jobs::StudyCoordinator coordinator(workload, store, saved ? &*saved : nullptr, {}, false);
  saved.reset();
  MadeUp outcomes(models.at(study.model).architecture.hidden);
  int64_t done = 0;
  while (std::optional<std::string> request = coordinator.assign(0)) {
    coordinator.complete(0, to_wire(outcomes(from_wire<jobs::Request>(std::move(*request)))));
    if (++done == units) return coordinator.stop();
  }
  store.read();
  const Clock::time_point start = Clock::now();
  coordinator.finish();
  fmt::print("{}\n", seconds_since(start));  // of the last merge
  return ExitStatus::finished;
}

}  // namespace
}  // namespace patchsweep

int main(int, char** arguments) {
  return static_cast<int>(patchsweep::report_errors([&] {
    return patchsweep::fill(arguments[1], arguments[2], patchsweep::parse_integer(arguments[3]).value());
  }));
}
