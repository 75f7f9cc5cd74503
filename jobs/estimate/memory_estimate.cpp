#include "jobs/estimate/memory_estimate.h"

#include <algorithm>

namespace patchsweep::jobs {

std::vector<Span> units_to_measure(const Workload::Entry& entry, const BatchBudget& budget) {
  constexpr size_t most_units = 16;
  if (entry.state == JobState::awaits_rows || entry.job->items().size() == 0) return {};
  Job& job = *entry.job;
  const RowAddress end{job.items().size(), 0};
  std::vector<Span> units{job.cut({{0, 0}, end}, budget)};
  const int64_t longest = job.order().turn_of(entry.cost.longest_item);
  RowAddress next{longest - longest % job.order().turns_per_note(), 0};
  next = std::max(next, units[0].end);
  while (next.item <= longest && units.size() < most_units) {
    units.push_back(job.cut({next, end}, budget));
    next = units.back().end;
  }
  return units;
}

int64_t peak_bytes(const Workload& workload, int tp, bool is_gpu, const BatchBudget& budget) {
  // On a CPU this is libtorch and its libraries, as measured. On a GPU it is a guess at the CUDA context and
  // the libraries' workspaces.
  const int64_t program_bytes = int64_t{is_gpu ? 768 : 256} << 20;
  // A rank holds one model at a time, and keeps its largest KV pool from job to job.
  std::map<const JobModel*, engine::MemoryNeed> needs;
  int64_t peak = 0;
  for (const Workload::Entry& entry : workload.entries()) {
    const JobModel& runner = entry.job->setting().runner;
    const engine::MemoryQuestion question{
        runner.architecture, arch::largest_footprint(runner.architecture, tp, runner.dtype, is_gpu), budget};
    engine::MemoryNeed& need = needs[&runner];
    for (const Span& unit : units_to_measure(entry, budget))
      need = engine::larger_of(need, entry.job->memory_needed(entry.job->contents_of(unit), question));
    peak = std::max(peak, program_bytes + question.footprint.weights + need.pool + need.other);
  }
  return peak;
}

}  // namespace patchsweep::jobs
