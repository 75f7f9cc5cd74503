#include <algorithm>

#include "src/engine/tasks/kinds.h"

namespace patchsweep::engine {

namespace {

std::vector<Prefill> prefills_of(std::span<const LensTask> tasks) {
  std::vector<Prefill> prefills(tasks.size());
  std::ranges::transform(tasks, prefills.begin(), prefill_of, &LensTask::states);
  return prefills;
}

std::vector<model::LikelyToken> read_states(model::Model& model, const LensTask& task,
                                            std::span<const model::VectorId> states, const Limits& limits) {
  std::vector<model::NextToken> wanted;
  wanted.reserve(states.size() * task.answers.size());
  for (const model::VectorId state : states) {
    for (const TokenId token : task.answers) wanted.push_back({state, token});
  }
  const std::vector<float> of_answers = model.log_probabilities(wanted, limits.logit_rows);
  const std::vector<model::LikelyToken> likeliest =
      model.likeliest_tokens(states, task.top, limits.logit_rows);

  std::vector<model::LikelyToken> readings;
  readings.reserve(of_answers.size() + likeliest.size());
  auto next_answer = of_answers.begin();
  for (auto top = likeliest.begin(); top != likeliest.end(); top += task.top) {
    for (const TokenId token : task.answers) readings.push_back({token, *next_answer++});
    readings.insert(readings.end(), top, top + task.top);
  }
  return readings;
}

}  // namespace

std::vector<model::LikelyToken> read_through_lens(Workspace& workspace, std::span<const LensTask> tasks,
                                                  const Limits& limits) {
  const std::vector<Prefill> prefills = prefills_of(tasks);
  std::vector<std::vector<model::LikelyToken>> by_task(tasks.size());
  Runner runner(workspace, prefills, limits);
  while (!runner.is_done()) {
    for (const Prefilled& prefilled : runner.run_wave({}))
      by_task[prefilled.index] =
          read_states(workspace.model, tasks[prefilled.index], prefilled.reads, limits);
  }
  std::vector<model::LikelyToken> all;
  for (const auto& readings : by_task) all.insert(all.end(), readings.begin(), readings.end());
  return all;
}

MemoryNeed memory_for_lens(std::span<const LensTask> tasks, const MemoryQuestion& question) {
  int64_t most_states = 0;
  for (const LensTask& task : tasks) most_states = std::max(most_states, std::ssize(task.states.points));
  return memory_needed(prefills_of(tasks), most_states, question);
}

}  // namespace patchsweep::engine
