#include <fmt/ranges.h>

#include <algorithm>

#include "jobs/workload.h"
#include "src/base/strings.h"
#include "src/cli/seat.h"
#include "src/engine/device.h"

namespace patchsweep {
namespace {

std::string describe_targets(const ItemPrompt& prompt, const TokenSelector& selector, int64_t seed) {
  if (selector.kind == TokenSelector::Kind::all) return fmt::format("all {}", prompt.encoded().length());
  const PlaceLabel place = prompt.label(Site::mlp, {}, prompt.resolve(selector, seed).front());
  return fmt::format("{} is {:.80} {:.80?}", selector.describe(), format_set(place.tokens), place.token_text);
}

void print_item(const Job& job, int64_t item) {
  const ItemPlan plan = job.planner().plan(item);
  const auto& [spec, model, items, seed] = job.setting();
  fmt::print("  {}: {}\n", items.describe(item), format_count(plan.length(), "token"));
  for (size_t i = 0; i < spec.patches.size(); ++i) {
    const Tokens& source = plan.patches[i].source;
    fmt::print("    source   token {} {:?}\n", source.size() - 1, model.encoder.text_of(source.back()));
    for (const TokenSelector& selector : spec.patches[i].tokens)
      fmt::print("    target   {}\n", describe_targets(plan.text, selector, seed));
  }
  if (const auto* capture = std::get_if<CaptureSpec>(&spec.kind)) {
    for (const TokenSelector& selector : capture->tokens)
      fmt::print("    capture  {}\n", describe_targets(plan.text, selector, seed));
  }
  for (const Tokens& answer : plan.answers) {
    std::vector<std::string> pieces;
    for (const TokenId token : answer) pieces.push_back(model.encoder.text_of(token));
    fmt::print("    answer   {}\n", pieces);
  }
}

void print_job(const Workload::Entry& entry) {
  const Job& job = *entry.job;
  const Survey& survey = entry.survey;
  fmt::print("\n{} ({})\n", job.spec().name, job_kinds.of(job.spec().kind_name()));
  std::set<std::string> awaited;
  for (const auto& dependency : job.spec().dependencies()) awaited.insert(dependency.job);
  if (!awaited.empty()) fmt::print("  waits for {}\n", fmt::join(awaited, ", "));
  if (entry.awaits_rows) {
    fmt::print("  its items are rows of another job, so they are counted when that is done\n");
    return;
  }
  fmt::print("  {}, {}{}", format_count(job.items().size(), "item"), survey.is_exact ? "" : "about ",
             format_count(survey.cells, "cell"));
  if (survey.copies > 0) fmt::print(" ({} repeat others and are not computed)", format_count(survey.copies));
  if (job.kind().noun() != "cell") fmt::print(", {}", format_count(survey.rows, job.kind().noun()));
  fmt::print("\n  prompts of {} to {} tokens\n", survey.shortest_prompt, survey.longest_prompt);
  constexpr int64_t items_shown = 8;
  for (int64_t item = 0; item < std::min(items_shown, job.items().size()); ++item) print_item(job, item);
  if (job.items().size() > items_shown)
    fmt::print("  and {} more\n", format_count(job.items().size() - items_shown));
}

void print_memory(const Workload& workload, const JobModel& model, const Hardware& hardware) {
  // libtorch and its libraries, as measured on a CPU; on a GPU it stands for the CUDA context.
  constexpr int64_t program_bytes = int64_t{256} << 20;
  constexpr int largest_listed = 8;
  const BatchBudget& budget = workload.budget();
  fmt::print("\nmemory per rank, with batches of up to {}, {} and {}\n",
             format_count(budget.samples, "sample"), format_count(budget.tokens, "token"),
             format_bytes(budget.bytes));
  for (int tp = 1; tp <= largest_group(model.architecture); ++tp) {
    if (tp > largest_listed && tp != hardware.tp) continue;
    const Footprint footprint = largest_footprint(model.architecture, tp, model.dtype);
    int64_t working = 0;
    for (const Workload::Entry& entry : workload.entries()) {
      working = std::max(
          working, working_bytes(entry.survey, entry.job->items().size(), footprint, cache_bytes_of(budget)));
    }
    fmt::print("  --tp {:<2} {:>10}, of which weights {}{}\n", tp,
               format_bytes(program_bytes + footprint.weights + working), format_bytes(footprint.weights),
               tp == hardware.tp ? "  <- as given" : "");
  }
  fmt::print("  --tp can be 1 to {}\n", largest_group(model.architecture));
}

}  // namespace

ExitStatus plan_command(const RunOptions& options) {
  const Study study =
      parse_study(StudySource::read(options.study.file, options.study.overrides), options.study.model);
  const Hardware hardware{.is_gpu = options.device.device == "cuda",
                          .memory_bytes = host_memory_bytes(),
                          .tp = options.device.tp};
  const JobModel model = JobModel::open(study.model, hardware, false);
  const Workload workload(study, model, with_overrides(choose_budget(model.footprint, hardware), study.batch),
                          nullptr);
  const Architecture& architecture = model.architecture;
  fmt::print("{}: {}, {} of width {}, context {}, in {}\n", model.record.name, architecture.family,
             format_count(architecture.layers, "layer"), architecture.hidden,
             format_count(architecture.context), model.record.dtype);
  std::ranges::for_each(workload.entries(), print_job);
  print_memory(workload, model, hardware);
  return ExitStatus::finished;
}

}  // namespace patchsweep
