// Fills a run folder through the real planner and store, with made-up outcomes in place of a model's.
// Usage: size-bench STUDY FOLDER UNITS. It stops after so many units; with 0 it goes on to the end and
// merges.

#include "jobs/run/campaign.h"
#include "src/base/random.h"
#include "src/base/strings.h"
#include "src/base/wire.h"

namespace patchsweep {
namespace {

class MadeUp {
 public:
  explicit MadeUp(int64_t width) : width_(width) {}

  Columns operator()(const ScoreRequest& request) {
    const size_t rows = request.rows();
    return {{{"logprob", std::vector(rows, -number())}, {"rewrite_score", std::vector(rows, number())}}};
  }

  Columns operator()(const GenerateRequest& request) {
    Columns outcomes;
    for (const GenerateTask& task : request.tasks) {
      for (int64_t sample = 0; sample < task.samples; ++sample) {
        std::string text = fmt::format("Gender: {}.", number() < 0.5 ? "Male" : "Female");
        while (text.size() < 320)
          text += fmt::format(" The pulse was {:.0f} on the next day.", 50 + 70 * number());
        outcomes.push("text", text);
        outcomes.push<int32_t>("n_tokens", request.max_tokens);
        outcomes.push<std::string>("finish", "length");
      }
    }
    return outcomes;
  }

  Columns operator()(const CaptureRequest& request) {
    size_t rows = 0;
    for (const CaptureTask& task : request.tasks) rows += task.points.size();
    return {{{"norm", std::vector(rows, number())},
             {"activation", Vectors{width_, std::vector(rows * width_, static_cast<float>(number()))}}}};
  }

  Columns operator()(const auto&) {
    throw InputError("only score, generate and capture jobs can be made up");
  }

 private:
  double number() { return uniform({}, drawn_++, 0); }

  int64_t width_;
  int64_t drawn_ = 0;
};

ExitStatus fill(const std::string& file, const fs::path& folder, int64_t units) {
  const Study study = read_study({.file = file});
  const StudyModels models(study, {}, true);
  RunStore store(folder);
  std::optional<Results> saved = store.read();
  Workload workload(study, models, {.samples = 256, .tokens = 16384, .bytes = int64_t{8} << 30},
                    saved ? &*saved : nullptr);
  Campaign campaign(workload, store, saved ? &*saved : nullptr, {}, false);
  saved.reset();
  MadeUp outcomes(models.at(study.model).architecture.hidden);
  int64_t done = 0;
  while (std::optional<std::string> request = campaign.assign(0)) {
    campaign.complete(0, to_wire(std::visit(outcomes, from_wire<Request>(std::move(*request)).work)));
    if (++done == units) return campaign.stop();
  }
  store.read();
  const Clock::time_point start = Clock::now();
  campaign.finish();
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
