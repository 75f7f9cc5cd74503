#include <algorithm>

#include "src/engine/tasks/kinds.h"

namespace patchsweep::engine {

namespace {

std::vector<Prefill> prefills_of(std::span<const CaptureTask> tasks) {
  std::vector<Prefill> prefills(tasks.size());
  std::ranges::transform(tasks, prefills.begin(), prefill_of);
  return prefills;
}

}  // namespace

std::vector<float> capture_activations(Workspace& workspace, std::span<const CaptureTask> tasks,
                                       const Limits& limits) {
  const arch::Architecture& model = workspace.model.architecture();
  std::vector<size_t> starts{0};
  for (const CaptureTask& task : tasks) {
    starts.push_back(starts.back());
    for (const CapturePoint& point : task.points) starts.back() += model.width_of(point.site, point.layer);
  }
  std::vector<float> activations(starts.back());
  const std::vector<Prefill> prefills = prefills_of(tasks);
  Runner(workspace, prefills, limits).read_all([&](size_t task, std::span<const float> numbers) {
    float* into = activations.data() + starts[task];
    for (const CapturePoint& point : tasks[task].points) {
      into = std::copy_n(numbers.begin(), model.width_of(point.site, point.layer), into);
      numbers = numbers.subspan(model.hidden);
    }
  });
  return activations;
}

MemoryNeed memory_to_capture(std::span<const CaptureTask> tasks, const MemoryQuestion& question) {
  MemoryNeed need = memory_needed(prefills_of(tasks), 0, question);
  // The host holds the results as numbers, as a column and as a message.
  const int64_t copies = question.footprint.is_gpu ? 1 : 3;
  for (const CaptureTask& task : tasks)
    need.other += copies * std::ssize(task.points) * question.footprint.per_vector;
  return need;
}

}  // namespace patchsweep::engine
