#include <algorithm>

#include "src/engine/tasks/kinds.h"

namespace patchsweep::engine {

namespace {

std::vector<Prefill> prefills_of(std::span<const CaptureTask> tasks) {
  std::vector<Prefill> prefills;
  for (const CaptureTask& task : tasks)
    prefills.push_back(
        {.prompt = &task.prompt, .patch = task.patch ? &*task.patch : nullptr, .reads = task.points});
  return prefills;
}

}  // namespace

std::vector<float> capture_activations(Workspace& workspace, std::span<const CaptureTask> tasks,
                                       const Limits& limits) {
  std::vector<size_t> starts{0};
  for (const CaptureTask& task : tasks)
    starts.push_back(starts.back() + task.points.size() * workspace.model.architecture().hidden);
  std::vector<float> activations(starts.back());
  const std::vector<Prefill> prefills = prefills_of(tasks);
  Runner(workspace, prefills, limits).read_all([&](size_t task, std::span<const float> numbers) {
    std::ranges::copy(numbers, activations.data() + starts[task]);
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
