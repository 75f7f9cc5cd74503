#include <numeric>

#include "src/engine/tasks/kinds.h"

namespace patchsweep::engine {

namespace {

// A text's last token is predicted, but predicts nothing.
std::vector<Prompt> prompts_of(std::span<const Tokens> texts) {
  std::vector<Prompt> prompts;
  for (const Tokens& text : texts) prompts.push_back({.tokens = {text.begin(), text.end() - 1}});
  return prompts;
}

std::vector<Prefill> prefills_of(const std::vector<Prompt>& prompts, const arch::Architecture& model) {
  std::vector<Prefill> prefills;
  for (const Prompt& prompt : prompts) {
    Prefill& prefill = prefills.emplace_back(Prefill{.prompt = &prompt});
    for (int position = 0; position < std::ssize(prompt.tokens); ++position)
      prefill.reads.push_back(final_state(model, position));
  }
  return prefills;
}

}  // namespace

std::vector<double> log_likelihoods_of(Workspace& workspace, std::span<const Tokens> texts,
                                       const Limits& limits) {
  const std::vector<Prompt> prompts = prompts_of(texts);
  const std::vector<Prefill> prefills = prefills_of(prompts, workspace.model.architecture());
  std::vector<double> sums(texts.size());
  Runner runner(workspace, prefills, limits);
  while (!runner.is_done()) {
    const std::vector<Prefilled> wave = runner.run_wave({});
    std::vector<model::NextToken> wanted;
    for (const Prefilled& text : wave) {
      for (size_t i = 0; i < text.reads.size(); ++i)
        wanted.push_back({text.reads[i], texts[text.index][i + 1]});
    }
    const std::vector<float> log_probabilities = workspace.model.log_probabilities(wanted, limits.logit_rows);
    auto next = log_probabilities.begin();
    for (const Prefilled& text : wave) {
      sums[text.index] = std::accumulate(next, next + std::ssize(text.reads), 0.0);
      next += std::ssize(text.reads);
    }
  }
  return sums;
}

MemoryNeed memory_for_likelihoods(std::span<const Tokens> texts, const MemoryQuestion& question) {
  const std::vector<Prompt> prompts = prompts_of(texts);
  int64_t states = 0;
  for (const Prompt& prompt : prompts) states += std::ssize(prompt.tokens);
  return memory_needed(prefills_of(prompts, question.model), states, question);
}

}  // namespace patchsweep::engine
