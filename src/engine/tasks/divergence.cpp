#include "src/engine/tasks/kinds.h"

namespace patchsweep::engine {

namespace {

// A text's last token is predicted, but predicts nothing.
std::vector<Prefill> prefills_of(std::span<const DivergenceTask> tasks, const arch::Architecture& model) {
  std::vector<Prefill> prefills;
  for (const DivergenceTask& task : tasks) {
    Prefill& prefill = prefills.emplace_back(
        Prefill{.prompt = &task.text, .patch = task.patch ? &*task.patch : nullptr, .reads_clean_too = true});
    for (int position = 0; position + 1 < std::ssize(task.text.tokens); ++position)
      prefill.reads.push_back(final_state(model, position));
  }
  return prefills;
}

}  // namespace

std::vector<Divergence> divergences_of(Workspace& workspace, std::span<const DivergenceTask> tasks,
                                       const Limits& limits) {
  const std::vector<Prefill> prefills = prefills_of(tasks, workspace.model.architecture());
  std::vector<Divergence> sums(tasks.size());
  Runner runner(workspace, prefills, limits);
  while (!runner.is_done()) {
    for (const Prefilled& text : runner.run_wave({})) {
      std::vector<model::StatePair> pairs(text.reads.size());
      for (size_t i = 0; i < pairs.size(); ++i)
        pairs[i] = {text.reads[i], text.clean_reads[i], tasks[text.index].text.tokens[i + 1]};
      for (const model::TokenDivergence& token : workspace.model.divergences(pairs, limits.logit_rows)) {
        sums[text.index].log_likelihood += token.log_probability;
        sums[text.index].divergence += token.divergence;
      }
    }
  }
  return sums;
}

MemoryNeed memory_for_divergences(std::span<const DivergenceTask> tasks, const MemoryQuestion& question) {
  int64_t longest = 0;
  for (const DivergenceTask& task : tasks) longest = std::max(longest, std::ssize(task.text.tokens));
  return memory_needed(prefills_of(tasks, question.model), 2 * longest, question);
}

}  // namespace patchsweep::engine
